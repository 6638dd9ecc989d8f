"""Keeps a server's resident memory near what it uses, where the allocator is glibc's."""

import ctypes
import platform
import threading
import time

_M_ARENA_MAX = -8
_SECONDS = 1


def return_freed_memory() -> None:
    """From now on, have all threads share one heap, and give its free pages back every second.

    Refitting the index or a classifier takes several times the memory that the result keeps.
    glibc would hold on to that for good, and would do so again for each thread that refits.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)

    def trim() -> None:
        while True:
            time.sleep(_SECONDS)
            libc.malloc_trim(0)

    threading.Thread(target=trim, name="heap", daemon=True).start()
