"""A widget that plays a clip from the frame that stands for one of its shots."""

from graindex.ui.app.parts.component import mount
from graindex.ui.app.previews import preview_url
from graindex.ui.app.workspace import Subject, workspace


def player(key: str, subject: Subject, *, height: str) -> None:
    """Show a shot's clip, paused at its key frame. `height` is the greatest, as a CSS length.

    The browser plays the file if it knows the codec and may have the original. Otherwise it shows
    the frames that the server decodes, without sound.
    """
    entry = subject.entry
    assert entry
    data = {
        "name": subject.name,
        "size": subject.size,
        "still": preview_url(subject),
        "file": workspace().may_download(subject) and f"/clip/{subject.token}",
        "frames": f"/frames/{subject.token}",
        "time": entry.time,
        "clock": entry.clock_time,
        "shot": entry.shot,
        "height": height,
    }
    mount("player", key, data)
