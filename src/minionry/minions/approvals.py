"""Answering an agent's requests: by the minion's permissions, by what the user allowed before, or by asking."""

import asyncio
from dataclasses import dataclass

from minionry.agents.protocol import ToolCall
from minionry.errors import Fault, MinionryError
from minionry.git.run import Git
from minionry.home import Home
from minionry.minions import permissions
from minionry.minions.records import Approval, Minion
from minionry.processes import Environment
from minionry.store.grants import Grant, Grants
from minionry.workspaces.records import new_id


@dataclass(frozen=True)
class Question:
    approval: Approval
    project: str
    grant: Grant | None
    answer: asyncio.Future[bool]


class Approvals:
    """Open questions live in memory: the agent that asked one does not outlive the daemon either."""

    def __init__(self, home: Home, grants: Grants) -> None:
        self._home = home
        self._grants = grants
        self._open: dict[str, Question] = {}

    def waiting(self, minion: str) -> list[Approval]:
        return [question.approval for question in self.questions(minion) if not question.answer.done()]

    async def consider(self, minion: Minion, call: ToolCall, environment: Environment) -> Question | None:
        """None if the call may go ahead. A question must be withdrawn, whatever becomes of it."""
        needs_user, grant = await asyncio.to_thread(self._judge, minion, call, environment)
        if not needs_user:
            return None
        approval = Approval(
            id=new_id(),
            minion=minion.id,
            title=call.title,
            kind=call.kind,
            command=call.command,
            paths=list(call.paths),
            input=call.input,
            can_remember=grant is not None,
        )
        return self.pose(approval, minion.project, grant)

    def questions(self, minion: str) -> list[Question]:
        return [question for question in self._open.values() if question.approval.minion == minion]

    def pose(self, approval: Approval, project: str, grant: Grant | None) -> Question:
        self._open[approval.id] = question = Question(approval, project, grant, asyncio.Future())
        return question

    def withdraw(self, question: Question) -> None:
        del self._open[question.approval.id]

    async def answer(self, minion: Minion, approval_id: str | None, allow: bool, always: bool = False) -> Approval:
        """Answer one question: the minion's oldest, unless it is named."""
        approval = next((known for known in self.waiting(minion.id) if approval_id in (None, known.id)), None)
        if approval is None:
            which = "that" if approval_id else "an"
            message = f'minion "{minion.name}" is not waiting for {which} approval'
            raise MinionryError(message, f"minionry minion show {minion.name}", Fault.NOT_FOUND)
        question = self._open[approval.id]
        answered = [question]
        if allow and always and question.grant:
            await asyncio.to_thread(self._grants.give, question.project, question.grant)
            answered += [q for q in self._open.values() if (q.project, q.grant) == (question.project, question.grant)]
        for each in answered:
            if not each.answer.done():
                each.answer.set_result(allow)
        return approval

    def _judge(self, minion: Minion, call: ToolCall, environment: Environment) -> tuple[bool, Grant | None]:
        directory = minion.working_directory
        if permissions.is_guarded(call, Git(directory, environment), self._home):
            return True, None
        if permissions.is_allowed(call, minion.permissions, directory):
            return False, None
        grant = permissions.grant_for(call, directory)
        return not (grant and self._grants.has(minion.project, grant)), grant
