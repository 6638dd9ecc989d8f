"""The parts of the pipeline: from a folder on disk to rows of the catalogue."""
