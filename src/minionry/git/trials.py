"""Trial merges of unfinished work: what it holds, where it could meet other work, and how it conflicts."""

import os
import re
import shutil
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from minionry.files import delete_folder, signature, signature_of
from minionry.git import changes, worktrees
from minionry.git.run import NO_HOOKS, Git, nul_ended

_MOST_DETAILED_FILES, _MOST_HUNKS, _MOST_HUNK_CHARACTERS, _MOST_FILE_BYTES = 20, 10, 2000, 5_000_000
_DISTRUSTED_SECONDS = 1.0
_FIELDS = {"1": 8, "u": 10, "?": 1}  # before the path, in each kind of line of `git status`


@dataclass(frozen=True)
class Hunk:
    """What each side has in one place. `line` counts in the first side's lines."""

    path: str
    line: int
    sides: tuple[str, str]


@dataclass(frozen=True)
class Clash:
    """Every conflicted file; the hunks and git's words cover the first few."""

    files: list[str]
    hunks: list[Hunk]
    reasons: list[str]


@dataclass(frozen=True)
class Footprint:
    """The files that a change touches and the folders that it removes; and the folders that it reaches into."""

    paths: frozenset[str]
    folders: frozenset[str]

    def meets(self, other: "Footprint") -> bool:
        """A folder counts because a file can take its place, and because git follows its renaming."""
        apart = self.paths.isdisjoint(other.paths) and self.paths.isdisjoint(other.folders)
        return not (apart and self.folders.isdisjoint(other.paths))


def printable(text: str) -> str:
    """A file name that is not UTF-8 can be neither stored nor sent as it is."""
    return os.fsencode(text).decode(errors="backslashreplace")


def footprint(git: Git, old: str, new: str) -> Footprint:
    options = ("-r", "-t", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
    entries = git.differences("diff-tree", *options, old, new)
    return Footprint(
        frozenset(path for about, path in entries if about[1] != "040000"),
        frozenset(path for about, path in entries if about[1] == "040000"),
    )


def stage(git: Git, except_for: list[str], lasting: bool = False) -> None:
    changes.stage_everything(git, lasting)
    if except_for:
        reset = ("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
        git.run(*NO_HOOKS, "--literal-pathspecs", *reset, stdin=nul_ended(except_for))


def refreshed_index(git: Git, git_directory: Path, copies: Path) -> Path:
    """A folder with a copy of the index as `git status` would leave it, kept until the original changes.

    git distrusts files that were written in the same second as the index, and would read them for every snapshot.
    """
    original = git_directory / "index"
    known = signature(original)
    if known is None or time.time() - original.stat().st_mtime < _DISTRUSTED_SECONDS:
        return git_directory
    folder = copies / str(known)
    if not folder.is_dir():
        delete_folder(copies)
        (draft := copies / "draft").mkdir(parents=True)
        shutil.copy2(original, draft)
        worktrees.refresh_index(git.with_variables(GIT_INDEX_FILE=str(draft / "index")))
        draft.rename(folder)
    return folder


def present_state(
    git: Git, git_directory: Path, except_for: list[str], index_folder: Path | None = None
) -> tuple[str, tuple[str, ...]]:
    """The tree and the parents that committing everything would give."""
    merging = ["MERGE_HEAD"] if (git_directory / "MERGE_HEAD").exists() else []
    parents = tuple(git.run("rev-parse", "HEAD", *merging, "--").split()[:-1])
    with changes.private_index(git, index_folder or git_directory) as private:
        stage(private, except_for)
        return changes.write_tree(private), parents


def glance(git: Git, git_directory: Path, index_folder: Path) -> object | None:
    """A value that stays the same only while `present_state` does, for a quarter of its cost. None if there is none."""
    private = git.with_variables(GIT_INDEX_FILE=str(index_folder / "index"))
    options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all")
    entries = private.fields("-c", "core.fsmonitor=false", "status", *options, "--ignore-submodules=dirty")
    files = [git_directory / "MERGE_HEAD", git_directory / "index"]
    files += [git.directory / each.split(" ", _FIELDS[each[0]])[-1] for each in entries if each[0] in _FIELDS]
    found = []
    for file in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            found.append((file, file.lstat()))
    # A folder is another repository. A file this new could change again, and keep its time.
    recently = time.time() - 2 * _DISTRUSTED_SECONDS
    if any(stat.S_ISDIR(status.st_mode) or status.st_ctime > recently for _, status in found):
        return None
    return entries, [(file, signature_of(status)) for file, status in found]


def merge_bases(git: Git, one: str, other: str) -> list[str]:
    return git.run("merge-base", "--all", one, other, tolerate=1).split()


def own_commits(git: Git, heads: tuple[str, ...], target: str) -> frozenset[str]:
    return frozenset(git.run("rev-list", *heads, f"^{target}", "--").split())


def clash(git: Git, commits: tuple[str, str], names: tuple[str, str]) -> Clash | None:
    """None if the two merge cleanly."""
    result = git.attempt("-c", "merge.conflictStyle=merge", "merge-tree", "--write-tree", "--name-only", "-z", *commits)
    if result.returncode == 0:
        return None
    if result.returncode != 1 or not result.stdout:
        raise git.failure(result)
    listing, _, messages = os.fsdecode(result.stdout).partition("\0\0")
    tree, *files = listing.split("\0")

    def named(text: str) -> str:
        return printable(text).replace(commits[0], names[0]).replace(commits[1], names[1]).strip()

    # Each message follows its kind, which starts with the same word but has no colon after the bracket.
    reasons = [named(text) for text in messages.split("\0") if re.match(r"CONFLICT \([^)]*\): ", text)]
    hunks = [hunk for path in files[:_MOST_DETAILED_FILES] for hunk in _hunks(git, tree, path, commits)]
    return Clash(list(map(named, files)), hunks, reasons[:_MOST_DETAILED_FILES])


def _hunks(git: Git, tree: str, path: str, commits: tuple[str, str]) -> list[Hunk]:
    size = git.attempt("cat-file", "-s", f"{tree}:{path}").stdout
    if not size or int(size) > _MOST_FILE_BYTES:
        return []
    text = git.attempt("cat-file", "blob", f"{tree}:{path}").stdout.decode(errors="replace")
    # The markers bear the commits' ids, so nothing that the file itself says can pass for one.
    marked = rf"(?ms)^(<{{3,}}) {commits[0]}[^\n]*\n(.*?)^=======+\r?\n(.*?)^>{{3,}} {commits[1]}[^\n]*\n"
    hunks, line, position = list[Hunk](), 1, 0
    for found in re.finditer(marked, text):
        line += text.count("\n", position, found.start())
        hunks.append(Hunk(printable(path), line, (found[2][:_MOST_HUNK_CHARACTERS], found[3][:_MOST_HUNK_CHARACTERS])))
        line, position = line + found[2].count("\n"), found.end()
        if len(hunks) == _MOST_HUNKS:
            break
    return hunks


def ignored_folders(git: Git) -> set[str]:
    listed = git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    folders = [f"./{path}" for path in listed if path.endswith("/")]
    # git also lists a folder that merely has nothing but ignored files in it so far.
    found = git.fields("check-ignore", "--no-index", "-z", "--stdin", stdin=nul_ended(folders), tolerate=1)
    return {os.path.normpath(path) for path in found}


def keep_objects_in(folder: Path, common_directory: Path) -> dict[str, str]:
    """The variables under which git reads the repository's objects, and writes new ones to the folder."""
    (folder / "info").mkdir(parents=True, exist_ok=True)
    (folder / "info/alternates").write_bytes(bytes(common_directory / "objects") + b"\n")
    return {"GIT_OBJECT_DIRECTORY": str(folder)}
