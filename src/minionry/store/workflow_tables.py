"""The tables of workflow. A change here needs a migration."""
