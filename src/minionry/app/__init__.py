"""Wires the services together, and holds the use cases that span several of them."""
