"""From a query to images in order.

- `by_example` is `Collection.search`. It describes the `examples`, builds a `query`, has the
  `ranker` order the images, and turns them by `grouping` into `matches` with `scores`.
- `stages` is the default ranking, from top to bottom. It measures with `fusion` and `weighting`,
  reorders by `diffusion`, and takes its constants from `settings`.
- `text` ranks by words, and `shared_graph` for many queries at once.
- `copies` recognises a query's own pixels, and `controls` the options that cannot apply to it.
- `explanation` and `reports` present the results.
"""
