"""`minionry land` and `minionry conflicts`."""
