"""Affine-covariant regions, and the histograms that describe their patches."""
