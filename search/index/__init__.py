"""From stored values to short unit vectors, and the FAISS index that holds them.

- `embedder` reduces each facet, by its `projection`, to a block of an image's vector.
- `vector_table` keeps such vectors searchable, on `faiss_index`.
- `search_index` joins an embedder with the tables of images and tiles.
- `cache` keeps that index in step with the catalogue, in memory and on disk.
- `text_index` holds the longer vectors that texts are compared with.
- `updating` indexes folders and then saves the index. `export` writes the embeddings to a file.
"""
