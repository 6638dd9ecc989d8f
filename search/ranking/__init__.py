"""From a query to images in order.

- `by_example` is a search as a user asks for it. It describes the `examples`, has the `ranker`
  order the images, and turns them into `matches`.
- `stages` is the fused ranking, from top to bottom. `weighting` gives it the distances, and
  `settings` holds its constants.
- `explanation` and `reports` present the results.
"""
