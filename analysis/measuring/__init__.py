"""Texture measurements of images, regions and windows, at full resolution and in real units.

`table` holds the public `measure`. It reads `units` and `labels`, and cuts each image into `parts`.
`columns` measures one part, with `tones`, `responses`, `covariance`, `period`, `intercepts` and
`qualities`.
"""
