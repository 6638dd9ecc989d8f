"""Texture synthesis: enlarges, tiles, fills and transfers a texture from one sample.

A `sample` is read and reduced to a `guide`. A method compares pixels on that, and gives a
`collage`: which pixel of the sample goes where. This is rendered in every map of the material, and
its joins are levelled, which gives a `texture`. Only `gram` computes an image directly.

- Entry points: `recipe` (for `synthesize`), `operations`, `descriptor_view`; checks in `limits`.
- Preparing a sample: `maps`, `channels`, `lighting`, `blemishes`, `scale`.
- Quilting: `quilting`, on `matching` and `cuts`; extended by `torus`, `filling` and `transferring`.
- Tiles: `tiling`, on `seams`, `repeats`, `closing` and `torus`.
- The pyramid of patches: `pyramid` and `blending`, on `patch_match` and `elements`.
- Other methods: `growing`; `gibbs`, on `moves` and `responses`; `gram`, on `gram_descent`.
- Finishing: `levelling`, on `poisson`; `resampling`.
"""
