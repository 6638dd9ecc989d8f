"""Helpers that know nothing of textures: arrays, errors, files, text, threads, k-means and PCA."""
