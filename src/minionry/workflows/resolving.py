"""An agent's turn at a conflict between the results of tasks. Lives on the event loop."""

import asyncio

from minionry.workflows import turns
from minionry.workflows.bench import Bench
from minionry.workflows.context import Context, Tell
from minionry.workflows.records import Attempt, Done, Phase, Resolution

_ROLE = "You resolve merge conflicts with care, keeping what each side meant to do."


async def resolve(context: Context, bench: Bench, asked: Resolution, tell: Tell) -> Done:
    """The bench has the files with git's conflict markers."""
    bench.disturb()
    turn = turns.Turn("resolve conflict", asked.agent, _ROLE, bench.git.directory, asked.prompt)
    about = {"phase": Phase.RESOLVING, "files": asked.files, "message": asked.message}
    reply, _ = await turns.take(context, turn, turns.Clock(asked.seconds), tell, ("merge-start", about))
    edited = await asyncio.to_thread(bench.seal, "Resolve a conflict")
    attempt = Attempt(number=1, commit=edited, error=turns.failure_of(reply) or bench.omission)
    return Done(attempt=attempt, output=reply.text[-1000:])
