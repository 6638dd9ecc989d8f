"""Finding where in a collection's images a texture is."""
