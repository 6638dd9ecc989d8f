"""What every descriptor is built from: its declaration, forms, facets and tiles."""
