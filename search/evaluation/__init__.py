"""Scores rankings and classifiers on labelled images, and reports the scores."""
