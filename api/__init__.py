"""Search, classify and browse textures by example."""
