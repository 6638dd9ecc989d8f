"""The parts of the pipeline: from a folder on disk to rows of the catalogue.

- The steps, in order: `survey`, `intake`, `removal` and `completion`. They share `work`, and write
  images through `store`.
- `workers` runs their jobs on local `processes` or a `cluster`, where `extraction` reads the files.
"""
