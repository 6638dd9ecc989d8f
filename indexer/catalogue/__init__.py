"""A collection's SQLite database. All SQL is in this package.

- Storage: `schema` (tables), `database` (transactions and locks), `connections` and `sql`.
- Reading: `reader` has the class `Catalogue`, built on `queries` and `groups`, and returning
  `records`. `listing` gives many entries as columns.
  `stored_values` decodes and embeds descriptor values, and `info` summarises a collection.
- Writing: `writing/` serves the indexing pipeline, and `labels/` edits, imports and derives labels.
- `fields/` imports, stores and filters by the columns of a sheet. `spreadsheet` reads CSV files.
- `materials` proposes PBR materials from the names of files.
- `region` reads the learnt region by which a collection may be indexed.

Terms:

- A *root* is a folder that the user has indexed. It is *offline* while missing or without images.
- A *material* is a set of files, its *maps* (colour, normal and so on). Its best map is *ranked*,
  which means that searches return it, and the others are *spare*. A file outside any material is
  ranked if it can be read.
- An *image* is distinct pixel content. Identical files share one image and its values.
- An *entry* links one page of a ranked file to its image. The pages of a *clip*, a video file, are
  the key frames of its *shots*, numbered by their times in milliseconds.
- An *item* is a product or specimen: the files that a sheet gives one name.
- A *result group* is the entries that make one search result: those of an item, or else of a file
  or of one shot.
- A *crop* is a rectangle of an image that has descriptor values: the whole image, or one tile.
  In a collection that is indexed by a region, the region's *outline* stands for the whole.
- A *value* is one descriptor's encoded output for one crop. Its *serial* is its row id, which only
  grows, so that a cache can ask for what is newer than itself.
- A *fingerprint* identifies one version of a descriptor, with its parameters.
"""
