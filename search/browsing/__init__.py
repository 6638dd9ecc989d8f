"""Looking through a collection without a query.

`browser` sorts by `stored_vectors` of qualities, groups by `clustering` with `group_names`, and
finds `duplicates`. It gives each result as a `selection`. `neighbours` lists every item's matches.
"""
