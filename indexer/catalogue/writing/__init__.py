"""The SQL that indexing needs. `indexer.pipeline` decides when each function runs.

- `roots`: the indexed folders, and whether each is online or has moved.
- `folders`: folder listings and folder labels.
- `other_files`: how many files of other kinds each folder holds.
- `files`: the state of each file, from pending to ranked, skipped or gone.
- `materials`: the materials that names propose, and those that pixels confirm.
- `entries`: which image each page of a file shows.
- `clips`: the shots that were found in each clip.
- `scope`: whether clips are indexed, and by which region.
- `images`: images with their crops, descriptor values and thumbnails.
- `rereading`: the collection's bit depth, and unchanged files that must be read again.
- `backlog`: queries for the work that is left to do.

A function that takes a `Transaction` runs in the caller's, so that the caller decides what is
committed together. One that takes a `Database` opens its own.
"""
