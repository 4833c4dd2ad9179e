"""Workflows: the file format, the scheduling rules, and running them durably."""
