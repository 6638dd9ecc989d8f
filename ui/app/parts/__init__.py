"""Widgets that several pages share, such as the thumbnail grid, the canvas and the image picker."""
