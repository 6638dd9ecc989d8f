"""The command line as a process: what it imports, how it encodes its output, and how it ends."""

import io
import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from graindex import Collection
from tests.ui.driving import SCRIPT
from tests.ui.test_cli import rows_of


def output_and_imports(*arguments):
    command = [sys.executable, "-X", "importtime", *SCRIPT[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["search", "--help"]])
def test_help_loads_no_numerical_library(arguments):
    output, loaded = output_and_imports(*arguments)
    assert "typer" in loaded
    assert not loaded & {"numpy", "cv2", "faiss", "scipy", "PIL", "numba", "sqlalchemy"}
    assert "Usage: graindex" in output


@pytest.mark.parametrize("command", ["info", "index"])
def test_a_command_with_nothing_to_compute_loads_no_search_library(own_library, command):
    own_library.index()  # Notes the copied cache file as current.
    output, loaded = output_and_imports(command, "-c", own_library.folder)
    assert "48 images" in output
    assert "sqlalchemy" in loaded
    assert not loaded & {"faiss", "scipy", "sklearn", "numba", "onnxruntime", "matplotlib"}


def test_redirected_output_is_utf8_whatever_the_code_page(textures, tmp_path):
    def output(*arguments, code=0):
        settings = {"PYTHONIOENCODING": "cp1252", "GRAINDEX_COLLECTION": str(tmp_path / "Łódź.c")}
        done = subprocess.run([*SCRIPT, *arguments], capture_output=True, env=os.environ | settings)
        assert done.returncode == code, done.stderr
        return (done.stderr if code else done.stdout).decode("utf-8")

    (root := tmp_path / "Łódź").mkdir()
    image = shutil.copy(textures / "brick/0.png", root / "木目.png")
    assert "Łódź.c: no collection" in output("info", code=1)
    assert "Łódź" in output("Łódź", code=2)
    assert "Łódź.c" in output("index", root, "--descriptors", "spectral", "--workers", "1")
    assert str(root) in output("info").split()
    assert str(image) in output("search", image, "--csv", tmp_path / "a.csv")
    assert rows_of(tmp_path / "a.csv")[0]["path"] == str(image)
    assert json.loads(output("search", image, "--json"))[0]["path"] == str(image)


def test_a_terminal_shows_escapes_for_what_it_cannot_encode(run, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    run("label", "export", "Łódź.csv")
    assert "\\u0141ód\\u017a.csv" in terminal.buffer.getvalue().decode("cp1252")


def test_version(run):
    assert run("--version").out == f"graindex {version('graindex')}\n"


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Collection, "info", interrupt)
    done = run("info")
    assert (done.code, done.err.strip()) == (130, "")


def test_a_closed_pipe_ends_quietly(library):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*SCRIPT, "info", "-c", library.folder]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""
