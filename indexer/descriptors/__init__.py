"""One module per descriptor, each imported only when it is chosen."""
