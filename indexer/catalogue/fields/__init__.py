"""Fields and items: what the rows of a shop's or a lab's sheet say about its images.

- `rows` reads a sheet, `cells` the values in a column, and `pictures` the columns that name images.
- `importing` compares a sheet with what is stored, and `storage` writes the difference.
- `known` lists the fields and sheets, and `conditions` turns "price<40" into SQL.

A file's *record* holds the rows that name it, sheet by sheet. It belongs to the file's row in
the table `labels`, so `labels.carrying` keeps it with the picture. Joined across sheets, those rows
are the file's *variants*, which filters test one at a time. Most files have one.
"""
