"""One round of the merge queue: merge what waits, check it, and move the target as far as passes. Blocks."""

from collections.abc import Sequence
from pathlib import Path

from minionry.config import PROJECT_CONFIG
from minionry.errors import MinionryError
from minionry.git import advancing, changes, merging, repository, trials
from minionry.git.repository import Branch
from minionry.git.run import Git
from minionry.landing import reverting
from minionry.landing.book import Book
from minionry.landing.lab import Interrupted, Lab, first_failing
from minionry.landing.records import Stage, Ticket, again, describe, listed, sync_command
from minionry.workspaces.refusals import explained
from minionry.workspaces.service import Workspaces

_MOST_SUBJECTS = 100
_UNCHECKED = f"no check ran, since {PROJECT_CONFIG} names none"


def target_of(git: Git, name: str) -> Branch:
    if branch := repository.branches(git, name).get(name):
        return branch
    raise MinionryError(f'there is no branch "{name}" to land on', "name another: minionry land NAME --onto BRANCH")


def squashed_message(git: Git, entry: Ticket, since: str) -> str:
    texts = advancing.messages(git, entry.commit or "", since, entry.since or since) or [f"Land {entry.name}"]
    subjects = list(dict.fromkeys(text.partition("\n")[0] for text in texts))
    summary = "\n".join([subjects[0], "", *(f"- {subject}" for subject in subjects[:_MOST_SUBJECTS])])
    return entry.message or (texts[0] if len(texts) == 1 else summary)


class Batch:
    """Entries with one target and one checkout, oldest first."""

    def __init__(self, workspaces: Workspaces, book: Book, lab: Lab, entries: Sequence[Ticket]) -> None:
        self._book = book
        self._lab = lab
        self._entries = entries
        self._target = entries[0].target
        self._common = workspaces.projects.git(entries[0].project).directory
        # In the checkout, since git takes merge drivers from the .gitattributes that it finds there.
        checkout = entries[0].checkout
        self._git = workspaces.projects.git(entries[0].project, checkout if (checkout / ".git").exists() else None)
        self._settled: list[Ticket] = []

    def run(self) -> list[Ticket]:
        """The entries whose fate is now known. The others go again."""
        try:
            with explained(self._git.directory):
                self._run()
        except MinionryError as error:
            done = {entry.id for entry in self._settled}
            rest = (entry for entry in self._entries if entry.id not in done)
            self._settled += [entry.failed(Stage.BLOCKED, error.message, error.hint) for entry in rest]
        except Interrupted:
            pass
        return self._settled

    def _run(self) -> None:
        target = target_of(self._git, self._target)
        if advancing.is_being_rebased(self._common, self._target):
            raise MinionryError(f"{self._target} is being rebased", "finish or abort the rebase, then land again")
        chain = self._chain(target)
        if not chain:
            return
        self._lab.read_check(self._target, target)
        chain = list(map(self._announced, chain))
        self._book.save(*chain)

        def fails(length: int) -> bool:
            return self._lab.check(chain[length - 1].merged or "").failure is not None

        good = first_failing(len(chain), fails) - 1 if fails(len(chain)) else len(chain)
        if good and not self._advance(target, chain[:good]):
            return
        # A verdict against an older target says nothing about this one.
        if good < len(chain) and (good or target_of(self._git, self._target).commit == target.commit):
            self._settled.append(self._culprit(chain[good], trusted=good > 0))

    def _announced(self, entry: Ticket) -> Ticket:
        """As it is stored before the target moves, so that the note outlasts a crash."""
        notes = [note for note in entry.notes if note != _UNCHECKED]
        return (
            entry.but(notes=notes) if self._lab.command else entry.but(status=Stage.QUEUED, notes=[*notes, _UNCHECKED])
        )

    def _chain(self, target: Branch) -> list[Ticket]:
        """Each entry merged onto the one before. One that cannot follow the others waits to see if they land."""
        chain: list[Ticket] = []
        there = self._git.at(Path(target.checked_out_at)) if target.checked_out_at else None
        uncommitted = set(changes.uncommitted(there)) if there else set()
        for entry in self._entries:
            # The daemon may have died between moving the target and recording that.
            if entry.merged and repository.is_ancestor(self._git, entry.merged, target.commit):
                self._settled.append(entry.but(status=Stage.FINISHING))
                continue
            tip = chain[-1].merged or "" if chain else target.commit
            try:
                with explained(self._git.directory):
                    entry = self._merge(entry, tip)
                    files = (
                        advancing.in_the_way(there, uncommitted, tip, entry.merged) if there and entry.merged else []
                    )
            except MinionryError as error:
                entry, files = entry.failed(Stage.BLOCKED, error.message, error.hint), []
            if there and files:
                why = f"it would overwrite uncommitted or ignored files in {there.directory}: {listed(files)}"
                entry = entry.failed(Stage.BLOCKED, why, f"commit or move them, then: {again(entry)}", files)
            if entry.status is Stage.CHECKING:
                chain.append(entry)
                if self._lab.has_failed(target.commit):
                    break  # bisecting needs a start that passes, so each is tried alone until one mends it
            elif not chain or entry.status is Stage.BLOCKED:
                self._settled.append(entry)
        return chain

    def _merge(self, entry: Ticket, tip: str) -> Ticket:
        git, commit = self._git, entry.commit or ""
        history = self._book.history(entry.project, entry.workspace, entry.branch)
        theirs = reverting.with_squashed_work(git, tip, commit, history)
        merge = merging.merge(git, commit, theirs)
        if not merge.is_clean:
            names = (entry.name, self._target)
            clash = trials.clash(git, (commit, theirs), names) or trials.Clash(merge.conflicts, [], [])
            hint = f"merge {self._target} into {entry.branch}, then: {again(entry)}"
            if entry.workspace:
                hint = f"{_sync(entry)}, resolve the conflicts there, then: {again(entry)}"
            elif entry.undoes:
                hint = "later commits build on it, so revert it by hand, with git revert"
            why = f"it conflicts with {self._target} in {listed(clash.files)}"
            return entry.failed(Stage.CONFLICT, why, hint, clash.files, describe(clash, names), mend=True)
        if merge.tree == advancing.tree_of(git, tip):
            note = f'{self._target} already has everything that "{entry.name}" holds'
            return entry.but(status=Stage.FINISHING, before=None, merged=None, notes=[*entry.notes, note])
        if entry.squash:
            merged = advancing.commit_tree(git, merge.tree, [tip], squashed_message(git, entry, tip))
        elif repository.continues(git, commit, tip):  # or the target's own history would become a side branch
            merged = commit
        else:
            message = f"Merge {entry.branch or entry.name} into {self._target}"
            merged = advancing.commit_tree(git, merge.tree, [tip, commit], message)
        return entry.but(status=Stage.CHECKING, before=tip, merged=merged)

    def _advance(self, target: Branch, passed: list[Ticket]) -> bool:
        if self._lab.is_interrupted:
            raise Interrupted
        new = passed[-1].merged or ""
        try:
            if advancing.is_being_rebased(self._common, self._target):
                return False
            if not advancing.move_branch(self._git, self._target, target.commit, new):
                return False
        except MinionryError:
            now = target_of(self._git, self._target)
            there = self._git.at(Path(now.checked_out_at))
            if now.commit != target.commit or (
                now.checked_out_at and advancing.in_the_way(there, set(changes.uncommitted(there)), now.commit, new)
            ):
                return False  # it happened during the check, and the next round sees whom it concerns
            raise
        self._settled += [entry.but(status=Stage.FINISHING) for entry in passed]
        return True

    def _culprit(self, entry: Ticket, trusted: bool) -> Ticket:
        """`trusted`: the commit before it is known to pass."""
        verdict = self._lab.check(entry.merged or "")
        why = f"merged with {self._target}, it fails the check ({verdict.failure})"
        if not trusted and self._lab.check(entry.before or "").failure:
            why += f", but so does {self._target} without it"
            hint = f"make the check pass on {self._target}, then: {again(entry)}"
            return entry.failed(Stage.CHECK_FAILED, why, hint, details=verdict.output)
        syncing = f"{_sync(entry)}, " if entry.workspace else ""
        hint = f"{syncing}correct what the check reports, then: {again(entry)}"
        return entry.failed(Stage.CHECK_FAILED, why, hint, details=verdict.output, mend=True)


def _sync(entry: Ticket) -> str:
    return sync_command(entry.name, entry.target, entry.is_usual_target)
