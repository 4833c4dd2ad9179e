"""Sending and receiving comms: who is woken, who is interrupted, and when a chain has gone on long enough."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from minionry.agents import catalog
from minionry.errors import Fault, MinionryError
from minionry.minions.conversation import Conversation
from minionry.minions.mailroom import MOST_CHARACTERS, Mailroom
from minionry.minions.records import MINIONRY, USER, Comm, CommState, CommType, Draft, Priority, State
from minionry.store.database import Store

if TYPE_CHECKING:
    from minionry.minions.service import Minions


class Post:
    def __init__(self, store: Store, minions: "Minions") -> None:
        self.mailroom = Mailroom(store)
        self._minions = minions
        self._told_of_hops: set[str] = set()  # minions whose held comms the user knows of

    def draft(
        self,
        project: str,
        sender: Conversation | str,
        recipient: Conversation | None,
        content: str,
        kind: CommType,
        priority: Priority = Priority.NONE,
        summary: str = "",
    ) -> Draft:
        """`sender` may be USER or MINIONRY; no recipient means the user."""
        if len(content) > MOST_CHARACTERS:
            message = f"a comm holds at most {MOST_CHARACTERS:,} characters, and this one has {len(content):,}"
            raise MinionryError(message, "put the material in a file, and send its path", Fault.TOO_LARGE)
        if isinstance(sender, Conversation):
            content, summary = sender.driver.mask(content), sender.driver.mask(summary)
        hops = sender.hops + 1 if isinstance(sender, Conversation) else 0
        state = CommState.WAITING
        if recipient and (priority is Priority.HALT or hops > self._minions.limits().max_hops):
            state = CommState.HELD
        elif recipient and kind is CommType.INFO and priority is Priority.NONE:
            state = CommState.QUIET
        return Draft(
            project=project,
            sender=sender.minion.id if isinstance(sender, Conversation) else sender,
            sender_name=sender.minion.name if isinstance(sender, Conversation) else sender,
            recipient=recipient.minion.id if recipient else USER,
            recipient_name=recipient.minion.name if recipient else USER,
            type=kind,
            priority=priority,
            summary=summary,
            content=content,
            state=state,
            hops=hops,
        )

    async def send(self, draft: Draft) -> Draft:
        """It is stored before this returns. For `shell` the text is a command, which the sender must be free to run."""
        recipient, sender = self._minions.find(None, draft.recipient), self._minions.find(None, draft.sender)
        tripped = recipient is not None and draft.hops > self._minions.limits().max_hops
        if recipient and recipient.minion.agent == catalog.SHELL:
            return await self._send_command(recipient, draft, tripped)
        comm = await asyncio.to_thread(self.mailroom.post, draft)
        if sender and draft.type is CommType.REPORT and draft.recipient in sender.minion.task_givers:
            sender.reported_to.add(draft.recipient)
        if recipient and not tripped and draft.priority is not Priority.NONE:
            if draft.priority is Priority.HALT:
                await asyncio.to_thread(self.mailroom.shift, draft.recipient, CommState.WAITING, CommState.HELD)
            recipient.pivot = comm.id if draft.priority is Priority.PIVOT else None
            await recipient.interrupt()
        self.announce(comm)
        return comm

    def announce(self, stored: Draft) -> None:
        recipient = self._minions.find(None, stored.recipient)
        if recipient is None:
            return
        if stored.state is not CommState.HELD:
            self._told_of_hops.discard(stored.recipient)
            recipient.knock(waking=stored.state is CommState.WAITING)
        elif stored.hops > (most := self._minions.limits().max_hops) and stored.recipient not in self._told_of_hops:
            self._told_of_hops.add(stored.recipient)
            text = (
                f'a chain of comms reached max_hops ({most}), so the one from "{stored.sender_name}" to '
                f'"{stored.recipient_name}" is held. To let them carry on: minionry comms resume'
            )
            recipient.run_errand(self.tell_user(recipient, text))

    async def tell_user(self, about: Conversation, text: str) -> None:
        await about.driver.transcript.note("notice", text=text)
        await self.send(self.draft(about.minion.project, MINIONRY, None, text, CommType.INFO))

    async def wait(self, waiter: Conversation, seconds: float, is_gone: Callable[[], Awaitable[bool]]) -> list[Comm]:
        """The comms that wait or that come in time. A newer call takes over from one whose caller has given up."""
        minion, deadline = waiter.minion.id, asyncio.get_running_loop().time() + seconds
        waiter.listener = mine = object()
        while not await is_gone() and waiter.is_listening(mine):
            waiter.knocked.clear()
            batch = await asyncio.to_thread(self.mailroom.collect, minion, waiter.up_to)
            if not waiter.is_listening(mine):
                await self._put_back(waiter, batch)
                break
            if batch:
                waiter.receive(batch)
                return batch
            try:
                with self._minions.slots.lent(minion):
                    async with asyncio.timeout_at(deadline):
                        await waiter.knocked.wait()
            except TimeoutError:
                break
        return []

    async def release(self, conversation: Conversation) -> None:
        conversation.hops = 0
        # Stopping holds a minion's comms, and resuming everyone else does not undo that.
        if conversation.minion.state is State.STOPPED:
            return
        self._told_of_hops.discard(conversation.minion.id)
        if conversation.minion.agent == catalog.SHELL:
            await conversation.take_up_held_commands()
        elif await asyncio.to_thread(self.mailroom.release, conversation.minion.id):
            conversation.knock()

    def hops_after(self, batch: Sequence[Comm], before: int) -> int:
        """A word from the user starts a new chain."""
        if any(comm.sender == USER for comm in batch):
            return 0
        return max([before, *(comm.hops for comm in batch if comm.state is not CommState.HELD)])

    async def _put_back(self, recipient: Conversation, batch: Sequence[Comm]) -> None:
        if batch:
            await asyncio.to_thread(self.mailroom.put_back, batch)
            recipient.knock(waking=any(comm.state is CommState.WAITING for comm in batch))

    async def _send_command(self, recipient: Conversation, draft: Draft, tripped: bool) -> Draft:
        if draft.type is not CommType.TASK or tripped:
            why = "this chain of comms has reached max_hops" if tripped else 'only a comm of type "task" reaches it'
            message = f'"{draft.recipient_name}" is a shell, which runs what it is sent, and {why}'
            raise MinionryError(message, "send a task whose content is one shell command", Fault.INVALID)
        if draft.priority is not Priority.NONE:
            await recipient.interrupt()
        if draft.priority is Priority.HALT:
            return await asyncio.to_thread(self.mailroom.post, draft)
        delivered = draft.model_copy(update={"state": CommState.DELIVERED})
        await recipient.send(draft.content, None, carrying=delivered)
        return delivered
