"""Descriptors to answers: distances, ranking, classification and evaluation."""
