"""Undoing a landing, and landing the same work again after that or after a squash. Everything here blocks."""

from collections.abc import Sequence

from minionry.errors import Fault, MinionryError
from minionry.git import advancing, merging, repository
from minionry.git.run import Git
from minionry.landing.records import ENDED, Stage, Ticket


def undoable(history: Sequence[Ticket], name: str | None) -> Ticket:
    """The latest landing, of that name, id or branch if given, that is not undone. `history` is newest first."""
    undone = {each.undoes for each in history if each.status is Stage.LANDED or each.status not in ENDED}
    for entry in history:
        landed = entry.status is Stage.LANDED and entry.merged and not entry.undoes
        if landed and entry.id not in undone and name in (None, entry.name, entry.id, entry.branch):
            return entry
    which = f' of "{name}"' if name else ""
    raise MinionryError(f"there is no landing{which} to undo", "minionry land --list", Fault.NOT_FOUND)


def reverse(git: Git, landing: Ticket, message: str) -> str:
    """A commit on top of a landing that has the files from before it. Merging that is reverting the landing."""
    merged = landing.merged or ""
    if not repository.is_ancestor(git, merged, f"refs/heads/{landing.target}"):
        why = f'{landing.target} no longer has the commit as which "{landing.name}" landed, {merged[:10]}'
        raise MinionryError(why, "if it was rebased, use git revert")
    return advancing.commit_tree(git, f"{landing.before}^{{tree}}", [merged], message)


def with_squashed_work(git: Git, tip: str, head: str, history: Sequence[Ticket]) -> str:
    """What to merge with `head` in place of the target's tip: its files, and also the history that was squashed.

    From the original fork, git would not see that `head` has since deleted or taken back some of what landed.
    """
    undone = {each.undoes for each in history}
    for landing in history:
        if not (landing.squash and landing.head and landing.merged) or landing.id in undone:
            continue
        if repository.is_ancestor(git, landing.merged, tip) and repository.is_ancestor(git, landing.head, head):
            if repository.is_ancestor(git, landing.merged, head):
                break
            return git.commit_privately(f"{tip}^{{tree}}", [tip, landing.head], "Stand in for the target\n")
    return tip


def with_undone_work(git: Git, entry: Ticket, head: str, history: Sequence[Ticket]) -> str:
    """git takes commits that were merged and then reverted for landed, so the revert is reverted along with them."""
    by_id = {each.id: each for each in history}
    undo = next((each for each in history if each.undoes and each.status is Stage.LANDED and each.merged), None)
    landing = by_id.get(undo.undoes or "") if undo else None
    if not undo or not landing or undo.target != entry.target:
        return head
    kept = repository.is_ancestor(git, undo.merged or "", f"refs/heads/{entry.target}")
    # A branch that has taken the revert in holds what its author wants.
    if not kept or repository.is_ancestor(git, undo.merged or "", head):
        return head
    if not repository.is_ancestor(git, (landing.merged if landing.squash else landing.head) or "", head):
        return head
    again = reverse(git, undo, f"Reapply {entry.name}")
    if repository.is_ancestor(git, head, again):
        return again
    merge = merging.merge(git, again, head)
    if not merge.is_clean:
        why = f"its earlier landing was undone, and its newer commits conflict with {entry.target}"
        raise MinionryError(why, f"there: git merge {again[:12]}, which holds the undone work; then land it again")
    return advancing.commit_tree(git, merge.tree, [again, head], f"Merge {entry.branch or entry.name}")
