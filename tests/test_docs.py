"""The manual's links lead somewhere, and the examples of its guide pages run."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in titles
            ]


@pytest.mark.parametrize("name", ["README.md", "docs/search.md"])
def test_python_examples_run(name, textures, own_library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own_library.folder.rename("library.graindex")
    Path("textures").symlink_to(textures)
    for example, label in {"query": "marble", "other": "terrazzo", "wrong": "knit"}.items():
        shutil.copy(textures / label / "0.png", f"{example}.jpg")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert len(names["library"]) == 48
