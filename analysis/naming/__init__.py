"""Labels each part of a photograph with its material: semantic segmentation from examples."""
