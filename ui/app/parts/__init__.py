"""What pages are made of: the thumbnail grid, the canvas, the image picker and plain text."""
