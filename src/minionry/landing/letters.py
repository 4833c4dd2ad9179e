"""What minions and the user are told about a landing."""

from minionry.landing.records import Stage, Ticket, listed, quoted
from minionry.landing.syncing import Synced

_RESOLVE = (
    "{target} has been merged into your files, and these have conflicts: {files}. Edit each so that it keeps what both "
    "sides meant, and has no conflict markers. For one that has no markers, say what you want with git add or git rm."
)


def returned(ticket: Ticket, synced: Synced | None, most: int) -> str:
    """`synced` is None if the target could not be brought in."""
    if synced and synced.conflicts:
        task = _RESOLVE.format(target=ticket.target, files=listed(synced.conflicts))
    elif ticket.failure is Stage.CONFLICT:
        task = f"Resolve its conflicts with {ticket.target}, and leave no conflict markers."
    else:
        task = f"{f'Your files now have the latest {ticket.target}. ' if synced else ''}Correct what this reports."
    details = ticket.details if ticket.failure is Stage.CONFLICT else quoted(ticket.details)
    closing = "Then end your turn. You need not commit, nor ask again: it goes back into the queue."
    opening = f"Your work did not land on {ticket.target} (try {ticket.tries} of {most}): {ticket.error}."
    return "\n".join(filter(None, (opening, task, details, closing)))


def outcome(ticket: Ticket) -> str:
    if ticket.status is Stage.LANDED:
        return f'"{ticket.name}" has landed on {ticket.target}.'
    return f'"{ticket.name}" did not land on {ticket.target} ({ticket.status}): {(ticket.error or "")[:5000]}'
