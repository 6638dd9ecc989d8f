"""The shipped list of words that `semantic` scores images against, and a user's labels."""
