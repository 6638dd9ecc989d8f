"""The parts of `indexer.loader`, from a file's bytes to an upright sRGB `picture`.

1. `sources` opens a path, bytes, array or Pillow image as a `raster`. For a file, `decoders`
   chooses Pillow (with `png` and `avif`), OpenImageIO (`studio`, with `exr` and `codestreams`),
   `tiff` or `netpbm`. `headers`, `boxes` and `tiff_directories` read what the libraries leave out.
2. `downsampling` decodes the raster strip by strip and shrinks it.
3. `conversion` makes a picture of that, with `tone` for range and colour, `depth` for a folder's
   bit depth, and `masks` for alpha.

`video` decodes clips, and `shots` divides them at the `transitions`. `outlines` holds the region
by which an image is indexed. `saving` and `thumbnails` encode images, and `pixel_size` reads a
TIFF file's calibration. A *sample* is one channel of one pixel, as it is stored.
"""
