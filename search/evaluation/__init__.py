"""Scores rankings and classifiers on labelled images, and reports the scores.

`run.evaluate` follows a `plan`: it chooses a `sample`, thins a large one by `sampling`, draws
`splits`, and scores `retrieval` and `classification`. The `Evaluation` in `results` presents the
scores through `tables`, `records` (for JSON) and `report` (HTML, with `plots`).
"""
