"""Run many coding agents at once, each in an instant git worktree."""

__version__ = "0.1.0"
