"""Where the built-in agent's conversations are kept."""

from pathlib import Path
from urllib.parse import quote

from minionry.home import Home


def session_file(home: Home, session: str) -> Path:
    return Path(home.root, "conversations", f"{quote(session, safe='')}.jsonl")


def forget(home: Home, session: str) -> None:
    """Delete a conversation that nobody will continue. Another agent's session id names none."""
    session_file(home, session).unlink(missing_ok=True)
