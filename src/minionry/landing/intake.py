"""Turning a request into a ticket for the queue, or refusing it at once. Everything here blocks."""

import time
from pathlib import Path

from minionry.errors import Fault, MinionryError
from minionry.git import advancing, changes, repository
from minionry.landing import pull_requests, reverting, syncing
from minionry.landing.batch import target_of
from minionry.landing.book import Book
from minionry.landing.lab import trusted_check
from minionry.landing.records import Stage, Ticket, Wishes, again, listed
from minionry.workspaces.records import Workspace, new_id
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces

_MOST_UNDOABLE = 10_000


def require_ready(workspaces: Workspaces, project: str, checkout: Path, target: str | None, wishes: Wishes) -> str:
    """Returns the target."""
    if target is None:
        why = "there is no branch to land on, since HEAD was detached when the work began"
        raise MinionryError(why, "name one: --onto BRANCH", Fault.INVALID)
    git = workspaces.projects.git(project)
    branch = target_of(git, target)
    if wishes.pr:
        pull_requests.route(git, target)
    else:
        trusted_check(workspaces, project, checkout, target, branch)
    return target


def of_workspace(workspace: Workspace, target: str, wishes: Wishes) -> Ticket:
    ticket = of_branch(workspace.project, workspace.checkout, workspace.branch, target, wishes)
    return ticket.but(name=workspace.name, workspace=workspace.id, is_usual_target=target == workspace.target)


def of_branch(project: str, checkout: Path, branch: str | None, target: str, wishes: Wishes) -> Ticket:
    if branch == target:
        raise MinionryError(f"{branch} cannot land on itself", "name another branch: --onto BRANCH", Fault.INVALID)
    return Ticket(
        squash=wishes.squash,
        pr=wishes.pr,
        after_turn=wishes.after_turn,
        message=(wishes.message or "").strip() or None,
        id=new_id(),
        project=project,
        name=branch or "",
        branch=branch,
        checkout=checkout,
        target=target,
        created=time.time(),
    )


def of_undo(workspaces: Workspaces, book: Book, project: str, name: str | None) -> Ticket:
    landing = reverting.undoable(book.latest(project, _MOST_UNDOABLE), name)
    message = f'Revert the landing of "{landing.name}"\n\nThis reverts {landing.before}..{landing.merged}.'
    wishes = Wishes(squash=True, message=message)
    require_ready(workspaces, project, landing.checkout, landing.target, wishes)
    commit = reverting.reverse(workspaces.projects.git(project), landing, message)
    ticket = of_branch(project, landing.checkout, None, landing.target, wishes)
    return ticket.but(name=landing.name, undoes=landing.id, commit=commit)


def prepare(workspaces: Workspaces, book: Book, ticket: Ticket) -> Ticket:
    """Commit its work, and fix which commit is to land. A pull request ends here."""
    try:
        if ticket.undoes:
            return ticket.afresh(Stage.QUEUED)
        with explained(ticket.checkout):
            ticket = _with_commit(workspaces, book, ticket).afresh(Stage.QUEUED)
        if not ticket.pr:
            return ticket
        # From the user's checkout, whose hooks no agent has written.
        git = workspaces.projects.git(ticket.project, ticket.checkout)
        known = next((each.url for each in _history(book, ticket) if each.url), None)
        return ticket.but(status=Stage.LANDED, url=pull_requests.open_request(workspaces.commands, git, ticket, known))
    except syncing.Unresolved as error:
        return ticket.failed(Stage.CONFLICT, error.message, error.hint, error.files, ticket.details, mend=True)
    except syncing.Rejected as error:
        why, _, output = error.message.partition(":\n")
        return ticket.failed(Stage.BLOCKED, why, error.hint, details=output, mend=True)
    except MinionryError as error:
        return ticket.failed(Stage.BLOCKED, error.message, error.hint)


def _with_commit(workspaces: Workspaces, book: Book, ticket: Ticket) -> Ticket:
    git, workspace = workspaces.projects.git(ticket.project), None
    if ticket.workspace:
        if (workspace := workspaces.registry.find(None, ticket.workspace)) is None:
            raise MinionryError("its workspace has been removed", f"minionry workspace restore {ticket.name}")
        workspaces.registry.require_open(workspace)
        if target_of(git, ticket.target).checked_out_at == str(workspace.path):
            why = f'workspace "{workspace.name}" has {ticket.target} itself checked out, so a commit would go unchecked'
            switch = workspace.branch or "--create NAME"
            raise MinionryError(why, f"in {workspace.path}: git switch {switch}; then: {again(ticket)}")
        task = book.first_prompt(ticket.minion) if ticket.minion else ""
        is_first = not ticket.tries and not any(each.merged or each.url for each in _history(book, ticket))
        syncing.commit_work(workspaces, workspace, ticket.message, task if is_first else "")
        git = workspaces.git(workspace)
        if hidden := changes.hidden_edits(git, workspace.git_directory):
            note = (
                f'left out of "{ticket.name}", being hidden by --assume-unchanged or --skip-worktree: {listed(hidden)}'
            )
            ticket = ticket.but(notes=list(dict.fromkeys([*ticket.notes, note])))
    head = repository.resolve_commit(git, "HEAD" if workspace else f"refs/heads/{ticket.branch}")
    if ticket.pr and not ticket.branch:
        raise MinionryError("it has no branch to push", "there: git switch --create NAME; then adopt it again")
    tip = target_of(git, ticket.target).commit
    if (fork := repository.merge_base(git, head, tip)) is None:
        raise MinionryError(f"it shares no history with {ticket.target}", "name another branch: --onto BRANCH")
    if workspace and (marked := advancing.still_marked(git, head, fork, tip)):
        raise syncing.Unresolved(workspace, marked, are_committed=True)
    history = _history(book, ticket)
    commit = head if ticket.pr else reverting.with_undone_work(git, ticket, head, history)
    if workspace and commit != head:  # or a later sync would bring in the undo alone
        advancing.fast_forward(git, commit)
        ticket = ticket.but(notes=[*ticket.notes, *syncing.catch_up(workspaces, workspace, head, commit)])
    latest = next((each for each in history if each.merged), None)
    return ticket.but(head=commit if workspace else head, commit=commit, since=latest.head if latest else None)


def _history(book: Book, ticket: Ticket) -> list[Ticket]:
    return book.history(ticket.project, ticket.workspace, ticket.branch)
