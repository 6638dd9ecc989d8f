"""The commands, a few to a file. `graindex.ui.cli` lists them, and their docstrings are their help.

They use the library as `graindex.Name` inside their bodies, so that `--help` imports none of it.
"""
