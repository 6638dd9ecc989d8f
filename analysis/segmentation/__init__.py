"""Texture segmentation: divides one image into regions of one texture each, without training."""
