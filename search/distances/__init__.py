"""Exact distances between descriptor values: L2, chi-square and the earth mover's distance (EMD).

`value_sets` is the interface. `emd` searches signatures, with the lower bounds of `emd_bounds` and
the solver of `transport`.
"""
