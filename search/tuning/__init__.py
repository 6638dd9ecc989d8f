"""Fits the default search to a collection's labels.

`fitting` learns a `class_embedding` of each pattern facet and the weights of all facets. `tuner`
cross-validates the result, and `storage` keeps it in the catalogue.
"""
