"""Filter kernels, the banks made of them, and applying a bank to a picture."""
