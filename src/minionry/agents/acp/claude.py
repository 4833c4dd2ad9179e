"""What Claude Code remembers of a conversation's cost."""

import glob
import json
from contextlib import suppress
from pathlib import Path

from minionry.processes import Environment


def saved_dollars(session: str, environment: Environment) -> float | None:
    """The total from which it will go on counting; None if its transcript cannot be read.

    It saves the total only when it exits in good order, and does not tell us what it restored. After a crash,
    subtracting all that was really spent would make the next turn look free.
    """
    home = Path(environment.get("HOME", "/"))
    projects = home / environment.get("CLAUDE_CONFIG_DIR", ".claude") / "projects"
    with suppress(OSError, ValueError, KeyError, TypeError):
        for transcript in projects.glob(f"*/{glob.escape(session)}.jsonl"):
            with transcript.open("rb") as lines:
                states = [line for line in lines if line.startswith(b'{"type":"cost-state"')]
            return float(json.loads(states[-1])["totalCostUSD"]) if states else 0.0
    return None
