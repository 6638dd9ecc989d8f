"""A quicker exit for Graindex's own processes."""

import gc
import sys


def skip_last_sweep() -> None:
    """For `atexit`: collecting garbage just before the end takes a tenth of a second or more.

    Only OpenImageIO needs it, or its bindings report leaks.
    """
    if "OpenImageIO" not in sys.modules:
        gc.freeze()
