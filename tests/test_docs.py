"""The manual's links lead somewhere, its examples run, and it names all that is public."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import graindex
from graindex.data.demo import material_view
from graindex.data.planes import slanted_view
from graindex.ui.cli import cli, main
from tests.edited_clips import write_clip

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/benchmarks/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NEEDS_A_SERVER = {"ui", "demo", "serve", "--scheduler"}
"""These have tests of their own, so only their options are checked here."""


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def examples(page):
    """In order: a Python block as text, and a `graindex` command as its arguments."""
    for language, block in BLOCK.findall(text_of(page)):
        if language == "python":
            yield block
        else:
            lines = re.findall(r"^graindex ([^|\n]*)", block, re.MULTILINE)
            yield from (shlex.split(line, comments=True) for line in lines)


@pytest.fixture(scope="module")
def props(textures, tmp_path_factory):
    """The files that the manual speaks of."""
    home = tmp_path_factory.mktemp("manual")

    def save(name, pixels):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(home / name)

    (home / "textures").symlink_to(textures)
    for name, label in {
        "query.jpg": "marble",
        "other.jpg": "terrazzo",
        "wrong.jpg": "knit",
        "oak.png": "planks",
        "wall.png": "brick",
        "portrait.jpg": "pebbles",
        "new-samples/1.png": "marble",
    }.items():
        save(name, material_view(label, seed=40, side=160))
    save("graffiti.png", np.pad(np.ones((30, 30), bool), 65))
    for label in ("marble", "terrazzo"):
        for view in range(5):
            save(f"examples/{label}/{view}.png", material_view(label, seed=view, side=96))
    halves = np.tile(np.repeat(np.uint8([1, 2]), 48), (96, 1))
    views = (material_view(label, side=96) for label in ("marble", "terrazzo"))
    save("micrographs/0.png", np.where(halves[..., None] == 1, *views))
    save("labels/0.png", halves)
    for seed, name in enumerate(("train/good/0", "train/good/1", "test/good/0", "test/stain/0")):
        cloth = material_view("denim", seed=seed, side=112).copy()
        cloth[50:60, 50:60] //= 4 if "stain" in name else 1
        save(f"line/{name}.png", cloth)
    for name, label in {"Parquet001": "parquet", "Cork001": "cork"}.items():
        colour = material_view(label, side=384)
        save(f"materials/{name}/{name}_1K_Color.jpg", colour)
        save(f"materials/{name}/{name}_1K_NormalGL.jpg", np.full_like(colour, (128, 128, 255)))
    floor = slanted_view(material_view("parquet", side=384) / np.float32(255), 50, 90, side=640)
    save("room.jpg", np.rint(255 * floor[:480]).astype(np.uint8))
    write_clip(home / "street.mp4", ["terrazzo"], "mp4v")
    (home / "labels.csv").write_text("path,label\nplanks/1.png,pine\n")
    (home / "catalog.csv").write_text(re.search(r"```text\n([^`]*)", text_of("docs/fields.md"))[1])
    shutil.copy(ROOT / "docs/examples/gradients.py", home)
    return home


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in titles]
            assert heading in anchors


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, props, own_library, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(props, tmp_path / "work", symlinks=True))
    monkeypatch.setenv("GRAINDEX_COLLECTION", str(own_library.folder.rename("library.graindex")))
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
            continue
        with pytest.raises(SystemExit) as ending:
            main([*example, "--help"] if NEEDS_A_SERVER.intersection(example) else example)
        assert ending.value.code == 0, example


def test_every_public_name_and_command_is_listed():
    in_code = " ".join(re.findall(r"`[^`\n]+`", text_of("docs/python.md")))
    methods = [name for name in vars(graindex.Collection) if not name.startswith("_")]
    assert {*graindex.__all__, *methods} <= set(re.findall(r"\w+", in_code))
    commands = {one.callback.__name__.replace("_", "-") for one in cli.registered_commands}
    assert commands <= set(re.findall(r"`([a-z-]+)", text_of("docs/command-line.md")))


def test_help_lists_every_command(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    listed = re.findall(r"^  ([a-z-]+)  ", capsys.readouterr().out, re.MULTILINE)
    assert sorted(one for one in listed if one != "--version") == sorted(get_command(cli).commands)


def test_the_readme_lists_every_page():
    assert {page.name for page in PAGES[1:]} <= set(
        re.findall(r"docs/([\w.-]+)", text_of(PAGES[0]))
    )
