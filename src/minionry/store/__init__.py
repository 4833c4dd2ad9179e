"""Tables, migrations and the event log."""
