"""Values that every image gets for browsing. No ranking uses them."""
