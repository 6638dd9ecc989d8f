"""Texture synthesis: enlarges, tiles, fills and transfers a texture from one sample."""
