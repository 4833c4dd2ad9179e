"""Workers on other hosts: the daemon's side of them, and their own."""
