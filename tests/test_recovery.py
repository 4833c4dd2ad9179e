"""What the next daemon makes of whatever the last one left."""

import shutil
from pathlib import Path

import psutil

from tests.support import stand_in_agent
from tests.support.machine import eventually
from tests.support.user import contents


def lose_database(user):
    user.at(user.root).ok("down")
    for file in user.home.glob("minionry.db*"):
        file.unlink()


def names(repo, *command):
    return sorted(each["name"] for each in repo.json(*command))


def is_running(pid_file):
    pid = int(pid_file.read_text())
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_without_the_database_workspaces_and_the_trash_are_found_on_the_disk(user, own_repo, tmp_path):
    inside = user.repository(tmp_path / "inside")
    inside.configure('worktrees_dir = ".minionry/worktrees"')
    for repo in (own_repo, inside):
        repo.workspace("clean")
        repo.workspace("dirty").write({"draft": "1"})
        repo.workspace("ignored").write({".env": "secret"})
        repo.workspace("ahead").commit({"done": "1"})
        repo.workspace("removed").write({"notes": "mine"})
        repo.ok("workspace", "remove", "removed", "--force")
        repo.ok("workspace", "warm")
    spares = own_repo.spares()
    lose_database(user)
    for repo in (own_repo, inside):
        eventually(lambda repo=repo: names(repo, "trash", "list") == ["clean", "removed"])
        assert names(repo, "workspace", "list") == ["ahead", "dirty", "ignored"]
        assert Path(repo.json("workspace", "restore", "removed")["path"], "notes").read_text() == "mine"
    assert own_repo.workspace().path in spares


def test_what_has_no_marker_is_left_alone_even_in_our_folders(user, own_repo):
    own_repo.workspace()
    own_repo.git("worktree", "add", "-b", "minionry/lookalike", user.home / "worktrees/0123456789ab")
    user.at(user.home).write({"worktrees/notes/mine.txt": "1", "trash/mine/file": "2", "trash/loose": "3"})
    before = [contents(user.home / "worktrees" / name) for name in ("0123456789ab", "notes")]
    lose_database(user)
    eventually(lambda: own_repo.json("trash", "list"))
    own_repo.ok("trash", "empty")
    assert [contents(user.home / "worktrees" / name) for name in ("0123456789ab", "notes")] == before
    assert (user.home / "trash/mine/file").exists() and (user.home / "trash/loose").exists()
    assert user.home / "worktrees/0123456789ab" in own_repo.worktrees()


def test_a_missing_folder_stays_listed_and_works_when_it_is_back(user, own_repo, tmp_path):
    work = own_repo.workspace("w")
    own_repo.ok("down")
    work.path.rename(tmp_path / "unmounted")
    assert names(own_repo, "workspace", "list") == ["w"]
    assert "is missing" in own_repo.fails("workspace", "diff", "w")
    (tmp_path / "unmounted").rename(work.path)
    own_repo.ok("workspace", "diff", "w")


def test_a_copy_of_the_repository_does_not_claim_the_originals_trees(user, own_repo, tmp_path):
    work = own_repo.workspace("w")
    own_repo.ok("workspace", "warm")
    spares = own_repo.spares()
    shutil.copytree(own_repo.path, tmp_path / "copy", symlinks=True)
    copy = user.at(tmp_path / "copy")
    assert copy.json("workspace", "list") == []
    assert copy.workspace().path not in spares
    assert own_repo.spares() == spares and work.git("status", "--porcelain") == ""


def test_a_shell_command_is_reported_as_interrupted_and_never_run_twice(user, own_repo, tmp_path):
    own_repo.ok("minion", "new", "m", "--agent", "shell")
    command = f"echo once >> log; echo $$ > {tmp_path}/p; mv {tmp_path}/p {tmp_path}/pid; sleep 300"
    with own_repo.start("minion", "send", "m", command, "--wait") as client:
        eventually((tmp_path / "pid").exists)
        own_repo.ok("minion", "send", "m", "echo queued >> log")
        user.kill_daemon()
        assert "interrupted" in client.communicate()[1] and client.returncode == 1
    assert not is_running(tmp_path / "pid")
    assert own_repo.json("minion", "send", "m", "cat log", "--wait")["output"] == "once\nqueued\n"


def test_a_setup_that_a_crash_interrupts_is_ended_and_its_tree_goes(user, own_repo, tmp_path):
    own_repo.configure(f'spares = 0\nsetup = "echo $$ > {tmp_path}/p; mv {tmp_path}/p {tmp_path}/pid; sleep 300"')
    with own_repo.start("workspace", "new", "w") as client:
        eventually((tmp_path / "pid").exists)
        user.kill_daemon()
        assert "did not answer" in client.communicate()[1]
    assert own_repo.json("workspace", "list") == []
    assert not is_running(tmp_path / "pid")
    eventually(lambda: own_repo.worktrees() == [own_repo.path])
    eventually(lambda: list((user.home / "worktrees").iterdir()) == [])


def test_a_resumed_turn_without_credentials_pauses_until_a_command_brings_them(user, own_repo, tmp_path):
    wrapper = f'test -n "$KEY" || set -- --logged-out; exec {" ".join(stand_in_agent.COMMAND)} "$@"'
    user.configure(f"[agents.keyed]\ncommand = ['sh', '-c', '{wrapper}', 'sh']")
    own_repo.ok("minion", "new", "m", "--agent", "keyed")
    own_repo.ok("minion", "send", "m", f"say hi\nwait {tmp_path}/go\nedit done.txt", env={"KEY": "x"})
    eventually(lambda: own_repo.json("minion", "show", "m")["session"])
    user.kill_daemon()
    (tmp_path / "go").touch()
    eventually(lambda: own_repo.json("minion", "show", "m")["state"] == "paused")
    shown = own_repo.ok("minion", "show", "m").stdout
    assert "not logged in" in shown and "minionry minion resume m" in shown and not (own_repo / "done.txt").exists()
    own_repo.ok("minion", "resume", "m", env={"KEY": "x"})
    eventually((own_repo / "done.txt").exists)


def test_an_orphan_in_which_a_minion_starts_while_it_is_examined_stays(user, own_repo, tmp_path):
    own_repo.configure("spares = 0", trust=False)
    used, unused = own_repo.workspace("used"), own_repo.workspace("unused")
    lose_database(user)
    # git asks this program about changes, and so the examination of both waits here.
    gate = f"touch {tmp_path}/asked-$(basename $PWD); until test -e {tmp_path}/go; do sleep 0.05; done; exit 1 #"
    own_repo.git("config", "core.fsmonitor", f"test $PWD != {own_repo.path} || exit 1; {gate}")
    own_repo.ok("up", "--no-browser")
    eventually(lambda: all((tmp_path / f"asked-{each.path.name}").exists() for each in (used, unused)))
    own_repo.ok("minion", "new", "m", "--agent", "shell", "--dir", used.path)
    (tmp_path / "go").touch()
    eventually(lambda: "unused" in names(own_repo, "trash", "list"))
    own_repo.ok("minion", "send", "m", "true", "--wait")
    assert names(own_repo, "workspace", "list") == ["used"]


def test_one_tree_that_cannot_be_recovered_keeps_neither_the_daemon_nor_the_others_down(user, own_repo):
    bad = own_repo.workspace("bad")
    own_repo.workspace("good").write({"draft": "1"})
    lose_database(user)
    marker = Path(bad.made["git_directory"], "minionry/marker.json")
    marker.write_text(marker.read_text().replace('"trunk"', '"\\udcff"'))
    assert names(own_repo, "workspace", "list") == ["good"]
    own_repo.ok("down")
    assert f"cannot recover {marker.parents[1]}" in (user.home / "logs/daemon.log").read_text()
    (user.home / "logs/daemon.log").unlink()
