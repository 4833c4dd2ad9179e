"""The HTTP front: routes, authentication and the daemon process."""
