"""The parts of `indexer.loader`, from a file's bytes to an upright sRGB `picture`.

1. `sources` opens a path, bytes, array or Pillow image as a `raster`. For a file, `decoders`
   chooses Pillow (with `jpeg`, `png` and `avif`), OpenImageIO (`studio`, with `exr` and
   `codestreams`), `tiff` (with `tiff_segments`) or `netpbm`. `headers`, `boxes` and
   `tiff_directories` read what the libraries leave out.
2. `downsampling` decodes the raster strip by strip and shrinks it.
3. `conversion` makes a picture of that, with `tone` for range and colour, `depth` for the bits in
   use, and `masks` for alpha.
4. `frames` and `grounds` find what surrounds a product shot, which descriptors leave out.

`large_image` reads an image in parts. `video` decodes clips, and `shots` divides them. `outlines`
holds the region by which an image is indexed. `saving` and `thumbnails` encode images, and
`pixel_size` reads a TIFF file's calibration. A *sample* is one channel of one pixel, as stored.
"""
