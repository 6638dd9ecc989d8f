"""One image to regions."""
