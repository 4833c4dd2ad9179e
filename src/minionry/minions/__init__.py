"""Minions: their lifecycle, transcripts and approvals."""
