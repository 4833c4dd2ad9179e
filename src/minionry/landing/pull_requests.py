"""Pushing a branch and opening its pull request, with the user's own `gh` or `glab`. Blocks."""

import re
import shutil

from minionry.errors import MinionryError
from minionry.git import advancing, repository
from minionry.git.run import Git
from minionry.landing.batch import squashed_message, target_of
from minionry.landing.records import Ticket
from minionry.workspaces.commands import Commands

_PUSH_SECONDS, _REQUEST_SECONDS = 1800, 120
_MOST_BODY_CHARACTERS = 20_000


def route(git: Git, target: str) -> tuple[str, str]:
    """The remote, and the program that speaks to its host."""
    if (remote := advancing.remote_for(git, target)) is None:
        raise MinionryError("this repository has no remote to push to", "git remote add origin URL")
    host = re.sub(r"^\w+://|[^@/]*@", "", remote[1]).replace(":", "/").partition("/")[0].lower()
    names = ["glab"] if "gitlab" in host else ["gh"] if "github" in host else ["gh", "glab"]
    for name in names:
        if shutil.which(name, path=git.environment.get("PATH")):
            return remote[0], name
    why = f"a pull request needs {' or '.join(names)}, which is not on PATH"
    raise MinionryError(why, f"install it, then: {names[0]} auth login")


def open_request(runner: Commands, git: Git, entry: Ticket, known: str | None) -> str:
    """Returns its address. For a branch that has one already, this only pushes; glab then does not say where it is."""
    remote, program = route(git, entry.target)
    branch, tip = entry.branch or "", target_of(git, entry.target).commit
    if not advancing.messages(git, entry.commit or "", tip):
        raise MinionryError(f"it has no commit that {entry.target} lacks", f"minionry workspace diff {entry.name}")
    git = git.with_variables(GIT_TERMINAL_PROMPT="0", GH_PROMPT_DISABLED="1", NO_COLOR="1")
    commit = _squashed(git, entry, tip, f"refs/remotes/{remote}/{branch}") if entry.squash else entry.commit or ""
    pushed = runner.run(git, advancing.push_command(git, remote, commit, branch), _PUSH_SECONDS)
    if pushed.failure:
        raise MinionryError(pushed.report(f"pushing {branch} to {remote}"), "correct what git reports, then try again")
    title, _, body = squashed_message(git, entry, tip).partition("\n")
    title, body = title[:250], body.strip()[:_MOST_BODY_CHARACTERS] or title
    if program == "gh":
        words = ["pr", "create", f"--head={branch}", f"--base={entry.target}", f"--body={body}"]
    else:
        words = ["mr", "create", f"--source-branch={branch}", f"--target-branch={entry.target}", "--yes"]
        words.append(f"--description={body}")
    result = runner.run(git, [program, *words, f"--title={title}"], _REQUEST_SECONDS)
    if result.failure and "already exists" not in result.output:
        why = result.report(f"{branch} was pushed, but {program}")
        raise MinionryError(why, f"correct what it reports (to log in: {program} auth login), then try again")
    addresses: list[str] = re.findall(r"https?://\S+/(?:pull|merge_requests)/\d+", result.output)
    return addresses[-1] if addresses else known or f"{remote}/{branch}"


def _squashed(git: Git, entry: Ticket, tip: str, pushed_ref: str) -> str:
    """One commit on top of what was pushed before, so that no push needs force."""
    commit, pushed = entry.commit or "", repository.find_commit(git, pushed_ref)
    tree, fork = advancing.tree_of(git, commit), repository.merge_base(git, commit, tip)
    if pushed and advancing.tree_of(git, pushed) == tree:
        return pushed
    parents = [pushed] if pushed else []
    parents += [fork] if fork and not (pushed and repository.is_ancestor(git, fork, pushed)) else []
    return advancing.commit_tree(git, tree, parents, squashed_message(git, entry, tip))
