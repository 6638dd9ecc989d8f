"""What every descriptor is built from: declaration, forms, facets, tiles and drawings."""
