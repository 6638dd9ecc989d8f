"""The benchmarks need data sets to run, but must at least follow the code that they import."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
from pkgutil import resolve_name
from benchmarks.__main__ import SECTIONS
for section in SECTIONS:
    assert callable(resolve_name(f"benchmarks.{section}")), section
    print(section)
"""


def test_every_section_can_be_imported_and_has_one_place_in_the_manual():
    sections = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=ROOT, text=True)
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/benchmarks/*.md"))
    marked = re.findall(r"<!-- ([\w.]+) -->\n.*?\n<!-- /\1 -->", pages, re.DOTALL)
    assert sorted([*marked, "ablation.stages"]) == sorted(sections.split())
