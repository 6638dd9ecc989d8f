"""The parts of the loader: from a file's bytes to upright sRGB."""
