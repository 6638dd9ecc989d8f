"""From stored descriptors to answers.

Each package imports only those listed before it:

- `distances/` compares stored values exactly, by chi-square or the earth mover's distance.
- `index/` turns values into short vectors, and keeps a collection's in FAISS.
- `ranking/` orders images for a query.
- `classification/` and `browsing/` build on those, and `evaluation/` and `tuning/` on them.

`__init__.pyi` lists the names that `Collection` calls. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
