"""Whether a minion, or its project, has used up its budget. Agents report usage when a turn ends."""

import asyncio

from minionry.config import Budget, UserConfig
from minionry.errors import MinionryError
from minionry.minions.ledger import Ledger
from minionry.minions.records import Minion


class OverBudgetError(MinionryError):
    """No turn may start until a budget is raised."""


async def require_left(ledger: Ledger, settings: UserConfig, project: str, minion: Minion | None = None) -> None:
    """Without a minion, for one that is yet to be made."""
    own = ((minion.input_tokens or 0) + (minion.output_tokens or 0), minion.dollars or 0.0) if minion else (0, 0.0)
    accounts = [("it", "minion_budget", settings.minion_budget, own)]
    if settings.project_budget != Budget():
        spent = await asyncio.to_thread(ledger.spent, project)
        accounts.append(("the project", "project_budget", settings.project_budget, spent))
    for who, name, budget, (tokens, dollars) in accounts:
        if budget.tokens is not None and tokens >= budget.tokens:
            used = f"{tokens:,} tokens of {budget.tokens:,}"
        elif budget.dollars is not None and round(dollars, 6) >= budget.dollars:
            used = f"${dollars:.2f} of ${budget.dollars:.2f}"
        else:
            continue
        raise OverBudgetError(f"{who} has used {used}", f"raise {name} in your config.toml")
