"""Projects, working directories, the pool of spares, set-up, checkpoints and the trash."""
