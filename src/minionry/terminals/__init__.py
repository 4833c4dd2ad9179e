"""Interactive programs in tmux, which outlive their viewers and the daemon."""
