"""The benchmarks need data sets to run, but must at least follow the code that they import."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks.__main__ import SECTIONS
from benchmarks.harness import PAGES

SCRIPT = """
from pkgutil import resolve_name
from benchmarks.__main__ import SECTIONS
for section in SECTIONS:
    assert callable(resolve_name(f"benchmarks.{section}")), section
"""


def test_every_section_names_a_function_that_can_be_imported():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[1], check=True)


def test_every_table_of_the_manual_is_written_by_one_section():
    pages = "".join(page.read_text("utf-8") for page in PAGES.glob("*.md"))
    marked = re.findall(r"<!-- ([\w.]+) -->\n.+?\n<!-- /\1 -->", pages, re.DOTALL)
    assert sorted([*marked, "ablation.stages"]) == sorted(SECTIONS)
