"""`minionry workflow`."""
