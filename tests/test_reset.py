import os
from pathlib import Path

from tests.support.machine import eventually
from tests.terminals.support import is_alive, on_a_pty, start, with_terminals


def test_reset_stops_everything_loses_nothing_and_leaves_a_working_daemon(user, own_repo, tmp_path):
    user.configure("max_workspaces = 50\n")
    other = user.repository(tmp_path / "other")
    with with_terminals(user):
        committed, dirty = own_repo.workspace("committed"), other.workspace("dirty")
        commit = committed.commit({"work.txt": "done"})
        dirty.write({"draft.txt": "half", ".env": "KEY=1"})
        terminal = start(own_repo, "here", "cat")
        own_repo.ok("minion", "new", "mia", "--agent", "shell", "--worktree")
        own_repo.ok("minion", "send", "mia", f"echo started; echo $$ > {tmp_path}/pid; exec sleep 600")
        pid = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
        own_repo.ok("workspace", "warm")
        daemon = user.daemon().pid

        done = own_repo.json("reset", "--yes")

        assert (done["minions"], done["terminals"], len(done["removed"])) == (["mia"], ["here"], 3)
        state = own_repo.json("status")
        assert (state["pid"], state["minions"], state["terminals"], state["workspaces"]) == (daemon, [], [], [])
        assert not is_alive(pid) and not is_alive(terminal["pid"])
        assert own_repo.worktrees() == [own_repo.path] and other.worktrees() == [other.path]
        assert not list((user.home / "worktrees").iterdir())
        assert own_repo.git("rev-parse", "minionry/committed") == commit
        assert "started" in own_repo.ok("minion", "log", "mia").stdout
        assert (user.home / "config.toml").read_text() == "max_workspaces = 50\n"
        other.ok("workspace", "restore", "dirty")
        assert ((dirty / "draft.txt").read_text(), (dirty / ".env").read_text()) == ("half", "KEY=1")
        assert own_repo.json("run", "--agent", "shell", "echo again")[0]["output"].strip() == "again"


def test_reset_needs_consent_and_does_not_wait_for_a_setup_command(own_repo, tmp_path):
    workspace = own_repo.workspace("kept")
    assert "minionry reset --yes" in own_repo.fails("reset")
    assert "1 workspace" in own_repo.fails("reset", "--json")
    with on_a_pty(own_repo, "reset") as (process, keyboard, window):
        window.shows("[y/N]")
        os.write(keyboard, b"n\n")
        assert process.wait() == 1
    assert workspace.path.is_dir()

    own_repo.configure(f'setup = "echo $$ > {tmp_path}/pid; exec sleep 600"')
    pid = int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    adopted = tmp_path / "theirs"
    own_repo.git("worktree", "add", "--quiet", adopted)
    own_repo.ok("workspace", "adopt", adopted)
    own_repo.ok("reset", "--yes")
    assert not is_alive(pid) and not workspace.path.exists()
    assert own_repo.worktrees() == [own_repo.path, adopted] and Path(adopted, "README.md").exists()


def test_what_setup_left_running_outlasts_the_daemon_and_ends_with_its_tree(own_repo, tmp_path):
    own_repo.configure(f'spares = 1\nsetup = "env -i sleep 600 & echo $! >> {tmp_path}/pids"')
    own_repo.workspace()
    own_repo.ok("workspace", "warm")
    own_repo.ok("down")
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    assert len(pids) >= 2 and all(map(is_alive, pids))
    own_repo.ok("reset", "--yes")
    assert not any(map(is_alive, pids))


def test_a_spare_goes_without_a_teardown_whose_approval_was_revoked(own_repo, tmp_path):
    own_repo.configure(f'setup = "true"\nteardown = "touch {tmp_path}/ran"')
    own_repo.ok("workspace", "warm")
    own_repo.ok("trust", "--revoke")
    own_repo.ok("reset", "--yes")
    assert own_repo.worktrees() == [own_repo.path] and not (tmp_path / "ran").exists()
