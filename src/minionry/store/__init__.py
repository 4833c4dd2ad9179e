"""Tables, migrations and the event log."""

# Importing them is what adds their tables to the metadata.
from minionry.store import landing_tables, worker_tables, workflow_tables

__all__ = ["landing_tables", "worker_tables", "workflow_tables"]
