"""Files to stored descriptors: the loader, descriptors, catalogue and vector index."""
