"""The commands, a few to a file. `graindex.ui.cli` lists them.

They reach the library as `graindex.Name` inside their bodies, so that help loads none of it.
"""
