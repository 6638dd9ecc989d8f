"""One sample to new pixels."""
