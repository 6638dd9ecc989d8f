"""Classifiers over stored values, with their calibration."""
