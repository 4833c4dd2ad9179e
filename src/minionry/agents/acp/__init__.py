"""Agents that speak the Agent Client Protocol. Importing its modules is slow, so the catalog does it on demand."""
