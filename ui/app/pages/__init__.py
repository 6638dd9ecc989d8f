"""One file per page, each with a `show()` that `main.py` lists."""
