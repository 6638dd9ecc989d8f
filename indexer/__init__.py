"""From image files to stored descriptor values. Each part imports only those above it.

- `decoding/`: file formats, colour and downsampling; the `Picture` type; saving and thumbnails.
- `loader`: the one entry point that turns a file or array into a `Picture`.
- `networks/`: pretrained neural networks.
- `descriptors/`: what is computed from a picture, and how it is encoded and compared.
- `catalogue/`: a collection's SQLite database, and all SQL.
- `pipeline/`: the indexing run that brings a catalogue up to date with folders on disk.
"""
