"""Gives each part of a photograph the name of its material."""
