"""Bringing work together: the conflict radar, the merge queue and review."""
