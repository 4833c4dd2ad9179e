"""Commands, the small HTTP client and terminal output. Start-up time matters here: import little, and late."""
