import os
from pathlib import Path

from graindex.core.walk import image_files, image_names, walk


def found(root):
    return sorted(
        Path(listing.folder, name).relative_to(root).as_posix()
        for listing in walk(root, root=root)
        for name in listing.stamps
    )


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_hidden_files_and_what_is_no_file_are_passed_over(tmp_path):
    touch(tmp_path, "a.png", "B.PNG", "._a.png", "@eaDir/a.png/t.png", "Thumbs.db", "png")
    touch(tmp_path, "__MACOSX/a.png", ".Trashes/a.png", "folder.png/c.png", "notes.txt")
    os.mkfifo(tmp_path / "pipe.png")
    assert found(tmp_path) == ["B.PNG", "a.png", "folder.png/c.png"]


def test_one_folder_is_listed_by_the_rule_of_a_walk(tmp_path):
    touch(tmp_path, "b.png", "A.TIF", "._b.png", "folder.png/c.png", "notes.txt")
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "broken.jpg").symlink_to(tmp_path / "nowhere")
    walked = [path.name for path in image_files(tmp_path) if path.parent == tmp_path]
    assert image_names(tmp_path) == walked == ["A.TIF", "b.png", "broken.jpg"]


def test_links_are_followed_but_nothing_is_listed_twice(tmp_path):
    root = tmp_path / "root"
    touch(tmp_path, "root/real/a.png", "outside/b.png", "outside/deep/c.png", "unrelated.png")
    for link, target in {
        "root/alias": "root/real",
        "root/real/loop": "root",
        "root/up": ".",
        "root/self": "root/self",
        "root/x": "outside/deep",
        "root/y": "outside",
        "root/z": "outside",
        "outside/back": "outside",
        "root/link.png": "unrelated.png",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert found(root) == ["link.png", "real/a.png", "x/c.png", "y/b.png"]
