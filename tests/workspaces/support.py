import os

import psutil

from tests.support.machine import eventually

COLLECT = "git reflog expire --expire=now --all && git gc --quiet --prune=now"


def let_the_pool_rest(repo):
    """It builds spares from a second after a claim, and recycles at once, with files and locks that come and go."""
    repo.ok("workspace", "warm")


def collect(repo, script=COLLECT):
    """Expiring the logs locks every worktree's HEAD, and so does a checkout of the pool's."""
    let_the_pool_rest(repo)
    repo.sh(script)


def wait_for_no_worktrees(repo):
    """`git worktree list` can fail on one that goes while it reads."""
    eventually(lambda: not os.listdir(repo / ".git/worktrees"))
    assert repo.worktrees() == [repo.path]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
