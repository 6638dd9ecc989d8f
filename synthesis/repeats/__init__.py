"""Finds how a pattern repeats, and the slight warp that makes it repeat exactly along the axes.

`finding` alternates between `correlation`, which reads periods and courses from the autocorrelation
of `edges`, and `registration`, which improves a `warp` until the copies coincide.
"""
