"""Saving a working directory's files as a commit, and putting them back.

git converts line ends and keeps one permission bit. So each file that differs from HEAD is stored as its raw bytes,
and the commit's message lists those files with their modes. Files that go through a filter (LFS, encryption) stay
filtered, so that nothing enters the object store that the user keeps out of it.
"""

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from minionry.errors import MinionryError
from minionry.git import changes, repository, withholding
from minionry.git.repository import Location
from minionry.git.run import WHOLE_INDEX, Git, nul_ended

_ABSENT = "000000"
_LINK = "120000"
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Files:
    """A tree, and the mode of each file that it holds unconverted."""

    tree: str
    modes: dict[str, int]
    rules: list[str] = field(default_factory=list, compare=False)  # earlier trees whose .gitignore keeps a file out
    unreadable: list[str] = field(default_factory=list, compare=False)


def capture(git: Git, location: Location, last: Files | None, next_: Files | None = None) -> Files:
    """The files as they are now. Every file that a move to `next_` would touch is captured exactly.

    What was ignored at the `last` capture stays out, so that deleting a rule puts no secret into git.
    """
    head = location.head or git.run("mktree")
    earlier = [*last.rules, last.tree] if last else []
    ignored = {tree: withholding.ignored_in(git, location.git_directory, tree) for tree in earlier}
    rules, withheld = [tree for tree in ignored if ignored[tree]], set[str]().union(*ignored.values())
    for held in filter(None, (last, next_)) if withheld else ():
        withheld.difference_update(git.fields("ls-tree", "-r", "-z", "--name-only", held.tree))
    with changes.private_index(git, location.git_directory) as private:
        changes.stop_assuming(private)
        unreadable = withholding.stage_readable(private, withheld)
        tree = changes.write_tree(private)
        paths = set(repository.changed_paths(git, head, tree))
        if next_:
            paths.update(repository.changed_paths(git, head, next_.tree), next_.modes)
        if not paths:
            return Files(tree, {}, rules, unreadable)
        entries = git.entries("ls-tree", "-r", "-z", tree)
        kinds = {path: about[0] for about, path in entries if path in paths and about[0].startswith("100")}
        modes = {path: mode for path in _unfiltered(git, list(kinds)) if (mode := _mode(git.directory / path))}
        blobs = _raw_hashes(git, list(modes), "-w")
        listing = "".join(f"{kinds[path]} {blob}\t{path}\0" for path, blob in blobs.items())
        private.run(*WHOLE_INDEX, "update-index", "-z", "--index-info", stdin=listing)
        return Files(changes.write_tree(private), modes, rules, unreadable)


def save(git: Git, files: Files, head: str | None, title: str, ref: str) -> str:
    if files.unreadable:
        title = f"(without the unreadable {', '.join(files.unreadable[:3])}) {title}"
    about = {"format": 1, "modes": files.modes, "rules": files.rules}
    message = f"{' '.join(title.split())}\n\n{json.dumps(about)}\n"
    commit = git.commit_privately(files.tree, [head] if head else [], message)
    repository.create_ref(git, ref, commit)
    return commit


def load(git: Git, ref: str) -> Files:
    lines = git.run("cat-file", "commit", ref).split("\n")
    about = json.loads(lines[-1])
    return Files(lines[0].removeprefix("tree "), about["modes"], about.get("rules", []))


def describe(git: Git, prefix: str) -> list[tuple[str, str, int, str]]:
    """The ref, commit, time and title of each saved state below the prefix."""
    form = "--format=%(refname) %(objectname) %(committerdate:unix) %(subject)"
    lines = git.raw("for-each-ref", form, prefix).decode(errors="replace").split("\n")[:-1]
    return [(ref, commit, int(time), title) for ref, commit, time, title in (line.split(" ", 3) for line in lines)]


def put_back(git: Git, now: Files, wanted: Files) -> int:
    """Change the files from one captured state to another, and count the changes. Ignored files stay as they are."""
    top = git.directory
    differences = git.differences("diff-tree", "-r", "-z", "--raw", "--no-renames", now.tree, wanted.tree)
    moves = {path: move for move, path in differences if _SUBMODULE not in move[:2]}
    for path in _already_there(git, {path: move for path, move in moves.items() if move[0] == _ABSENT}):
        del moves[path]
    gone = {path for path, move in moves.items() if move[1] == _ABSENT}
    written = [path for path in moves if path not in gone]
    _refuse_to_overwrite(top, [path for path in written if moves[path][0] == _ABSENT], gone)

    with changes.private_index(git) as private:
        private.run(*WHOLE_INDEX, "read-tree", wanted.tree)
        private.run("checkout-index", "--force", "-z", "--stdin", stdin=nul_ended(written))
    for path, blob in _raw_hashes(git, [path for path in written if path in wanted.modes]).items():
        if blob != moves[path][3]:
            (top / path).write_bytes(git.raw("cat-file", "blob", moves[path][3]))
    kept_modes = {path: now.modes[path] for path in written if path in now.modes and moves[path][0] == moves[path][1]}
    for path, mode in (kept_modes | wanted.modes).items():
        if (path in moves or path in now.modes) and _mode(top / path) not in (None, mode):
            (top / path).chmod(mode)

    # The wanted state says nothing about files that it ignores, so its own rules decide what goes.
    present = [path for path in gone if _is_leaf(top / path)]
    rules = [path for path in present if os.path.basename(path) == ".gitignore"]
    for group in (rules, [path for path in present if path not in rules]):
        for path in set(group) - repository.ignored(git, group):
            (top / path).unlink()
            for parent in Path(path).parents[:-1]:
                with suppress(OSError):
                    (top / parent).rmdir()
    return len(moves)


def _already_there(git: Git, new: dict[str, list[str]]) -> list[str]:
    """The files that have only dropped out of git's sight, and still have the wanted content."""
    top = git.directory
    there = [path for path in new if _is_leaf(top / path)]
    links = [path for path in there if (top / path).is_symlink() and new[path][1] == _LINK]
    same = [path for path in links if os.readlink(top / path) == git.run("cat-file", "blob", new[path][3])]
    files = [path for path in there if _mode(top / path) and os.access(top / path, os.R_OK)]
    return same + [path for path, blob in _raw_hashes(git, files).items() if blob == new[path][3]] if files else same


def _refuse_to_overwrite(top: Path, new: list[str], saved: set[str]) -> None:
    """Only a file that git does not see can be in the way of a new one, and no checkpoint holds it as it is."""
    in_the_way: set[str] = set()
    for path in new:
        steps = (str(step) for step in reversed([Path(path), *Path(path).parents[:-1]]))
        if blocker := next((step for step in steps if _is_leaf(top / step)), None):
            in_the_way.add(blocker)
        elif (top / path).is_dir():
            in_the_way.update(str(inner.relative_to(top)) for inner in (top / path).rglob("*") if _is_leaf(inner))
    if unsaved := sorted(in_the_way - saved):
        is_nested = any((top / parent / ".git").exists() for parent in Path(unsaved[0]).parents[:-1])
        what = "files in a nested repository" if is_nested else "ignored or unreadable files"
        raise MinionryError(
            f"the rewind would overwrite {what}, which no checkpoint holds as they are: {', '.join(unsaved[:10])}",
            "move them out of the way, then try again",
        )


def _is_leaf(path: Path) -> bool:
    """A file or a link, reached through no link."""
    return os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file())


def _mode(path: Path) -> int | None:
    """The permissions of a regular file."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.S_IMODE(mode) if stat.S_ISREG(mode) else None


def _unfiltered(git: Git, paths: list[str]) -> list[str]:
    fields = git.fields("check-attr", "-z", "--stdin", "filter", stdin=nul_ended(paths))
    return [path for path, value in zip(fields[::3], fields[2::3], strict=True) if value in ("unspecified", "unset")]


def _raw_hashes(git: Git, paths: list[str], *options: str) -> dict[str, str]:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    quoted = "".join(f'"{path.translate(escapes)}"\n' for path in paths)
    hashes = git.run("hash-object", *options, "--no-filters", "--stdin-paths", stdin=quoted).split()
    return dict(zip(paths, hashes, strict=True))
