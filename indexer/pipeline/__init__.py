"""Indexing: from folders on disk to rows of the catalogue. Start reading at `run`.

The steps of a run, in order:

1. `scan` compares folder listings with the catalogue, and marks new and changed files as pending.
   `grouping` then has the materials that their names propose checked by `confirmation`.
2. `intake` reads the pending files and describes the images that are new.
3. `removal` detects moves, carries labels over, and deletes what is gone.
4. `completion` gives stored images the descriptor values and tiles that they lack.

Meanwhile `preparation` downloads what the descriptors of step 4 need.

Steps 2 and 4 are made of jobs, which share a `work` object. `workers` schedules the jobs' calls on
local `processes` or a Dask `cluster`, where `extraction` decodes and describes the files. `spool`
keeps decoded pixels between the two steps. All SQL is in `catalogue.writing`.
"""
