"""The benchmarks need data sets to run, but must at least follow the code that they import."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
from pkgutil import resolve_name
from benchmarks.__main__ import SECTIONS
for section in SECTIONS:
    assert callable(resolve_name(f"benchmarks.{section}")), section
"""


def test_every_section_names_a_function_that_can_be_imported():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[1], check=True)
