"""The benchmarks need data sets to run, but must at least follow the code that they import."""

from importlib import import_module

from benchmarks.__main__ import SECTIONS


def test_every_section_names_a_function_that_can_be_imported():
    for section in SECTIONS:
        module, function = section.split(".")
        assert callable(getattr(import_module(f"benchmarks.{module}"), function))
