"""A tool call that needs the user's approval, which may take longer than an agent will wait for the call."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence

from minionry.agents.protocol import ToolCall
from minionry.app.calling import WAIT_SECONDS, Answer
from minionry.app.services import App
from minionry.errors import Fault, MinionryError
from minionry.minions.conversation import Conversation
from minionry.minions.records import MINIONRY, CommState, CommType, Draft


async def once_allowed(
    app: App,
    asker: Conversation | None,
    requests: Sequence[ToolCall | None],
    act: Callable[[], Awaitable[Answer]],
    what: str,
) -> Answer:
    """Act once the requests are allowed. If the user takes long, the outcome comes as a comm."""
    if asker is None or not any(requests):
        return await act()
    post = app.minions.post

    def telling(text: str) -> Draft:
        return post.draft(asker.minion.project, MINIONRY, asker, text, CommType.REPORT, summary=what)

    async def attempt() -> Answer:
        for request in filter(None, requests):
            if not await asker.driver.ask(request):
                raise MinionryError(f"the user refused {what}", "do without it, or ask them why", Fault.FORBIDDEN)
        return await asyncio.shield(act())

    async def follow_up() -> None:
        lapsed = telling(f"Minionry restarted before the user answered about {what}. Ask again if you still need it.")
        unsent = await asyncio.to_thread(post.mailroom.post, lapsed.model_copy(update={"state": CommState.UNSENT}))
        try:
            text = f"The user approved {what}, and it is done: {json.dumps(await attempting)}"
        except MinionryError as error:
            text = f"{error.message} ({error.hint})"
        finally:
            if not app.minions.closing:
                await asyncio.to_thread(post.mailroom.discard, unsent)
        await post.send(telling(text))

    attempting = asker.run_errand(attempt())
    try:
        await asyncio.wait((attempting,), timeout=WAIT_SECONDS)
    finally:
        if not attempting.done():
            asker.run_errand(follow_up())
    if attempting.cancelled():
        raise MinionryError(f"you were stopped before the user answered about {what}", "end your turn")
    if attempting.done():
        return attempting.result()
    return {"state": "waiting", "note": f"The user has not yet approved {what}. You will get a comm; do not ask again."}
