"""Whether a minion, or its project, has used up its budget. Agents report usage when a turn ends."""

import asyncio

from minionry.config import Budget, UserConfig
from minionry.minions.ledger import Ledger
from minionry.minions.records import Minion


async def exhausted(ledger: Ledger, settings: UserConfig, minion: Minion) -> str | None:
    """The reason to pause, if there is one."""
    own = ((minion.input_tokens or 0) + (minion.output_tokens or 0), minion.dollars or 0.0)
    accounts = [("it", "minion_budget", settings.minion_budget, own)]
    if settings.project_budget != Budget():
        spent = await asyncio.to_thread(ledger.spent, minion.project)
        accounts.append(("the project", "project_budget", settings.project_budget, spent))
    for who, name, budget, (tokens, dollars) in accounts:
        if budget.tokens is not None and tokens >= budget.tokens:
            used = f"{tokens:,} tokens of {budget.tokens:,}"
        elif budget.dollars is not None and round(dollars, 6) >= budget.dollars:
            used = f"${dollars:.2f} of ${budget.dollars:.2f}"
        else:
            continue
        return f"{who} has used {used}. Raise {name} in your config.toml; then: minionry comms resume"
    return None
