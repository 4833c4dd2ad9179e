"""The agent that Minionry runs itself, on a model's API. `endpoint`, `loading` and `sessions` are cheap to import."""
