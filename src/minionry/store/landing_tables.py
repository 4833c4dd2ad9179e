"""The tables of landing. A change here needs a migration."""
