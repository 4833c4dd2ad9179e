import shutil
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.support.machine import eventually
from tests.support.user import User, contents
from tests.terminals.support import BASH, is_alive, servers, shows, start, with_terminals


def test_a_new_terminal_runs_the_users_shell_in_a_workspace_with_its_port(repo):
    terminal = repo.json("terminal", "new", "dev", env={"SHELL": "/bin/sh"})
    [workspace] = repo.json("workspace", "list")
    assert (terminal["working_directory"], terminal["program"]) == (workspace["path"], "sh")
    repo.ok("terminal", "send", "dev", 'echo "$MINIONRY_WORKSPACE $MINIONRY_WORKSPACE_PORT $(pwd)"')
    shows(repo, "dev", f"dev {workspace['ports'][0]} {workspace['path']}")
    assert "already exists" in repo.fails("terminal", "new", "dev")


def test_each_terminal_gets_its_own_commands_environment_and_no_secret_is_exposed(repo):
    secret = "made-up-secret-4711"
    given = {"FIRST": secret, "VIRTUAL_ENV": "/venv", "TMUX": "/theirs,1,0", "MINIONRY_PROCESS_TAG": "inherited"}
    first = start(repo, "first", "cat", env=given)
    second = start(repo, "second", "cat", env={"SECOND": "two\nlines"})
    eventually(lambda: all(psutil.Process(each["pid"]).name() == "cat" for each in (first, second)))
    one, two = (psutil.Process(each["pid"]).environ() for each in (first, second))
    assert one["FIRST"] == secret and not {"VIRTUAL_ENV", "TMUX", "MINIONRY_PROCESS_TAG"} & one.keys()
    assert two["SECOND"] == "two\nlines" and "FIRST" not in two
    assert len(servers(repo.user)) == 2
    for server in servers(repo.user):
        assert "MINIONRY_PROCESS_TAG" not in server.environ() and secret not in " ".join(server.cmdline())
    assert not any(secret.encode() in path.read_bytes() for path in repo.user.home.glob("minionry.db*"))


def test_odd_directories_and_arguments_arrive_as_they_are(repo):
    odd = repo / "#{pid} #(touch x) $HOME 'q' é;"
    odd.mkdir()
    arguments = ["a;", ";", "#{pid}", "--", "--json", "", "x" * 40_000]
    script = 'printf "%s\\n" "$PWD" "$@" > said'
    repo.ok("terminal", "new", "--dir", odd.name, "--", "sh", "-c", script, "sh", *arguments)
    eventually(lambda: repo.json("terminal", "list")[0]["state"] == "exited")
    assert (odd / "said").read_text().split("\n") == [str(odd), *arguments, ""]


def test_the_last_screen_and_status_of_a_program_stay_readable(repo):
    start(repo, "fails", "sh", "-c", "seq 100; exit 3")
    killed = start(repo, "killed", "cat")
    psutil.Process(killed["pid"]).kill()
    with repo.user.http() as http:  # the end is announced although nobody asks about the terminal
        eventually(lambda: len(http.get("/api/events", params={"subject": killed["id"]}).json()) == 2)
    eventually(lambda: [each["exit_status"] for each in repo.json("terminal", "list")] == [3, 137])
    assert repo.ok("terminal", "read", "fails").stdout.split() == [str(number) for number in range(1, 101)]
    assert "has ended" in repo.fails("terminal", "send", "fails", "more")


def test_what_cannot_start_says_why_and_leaves_nothing(repo):
    assert "does not exist" in repo.fails("terminal", "new", "--dir", "absent")
    assert "not on your PATH" in repo.fails("terminal", "new", "--", "no-such-program")
    assert "not an executable" in repo.fails("terminal", "new", "--", "./README.md")
    assert "cannot be a name" in repo.fails("terminal", "new", "#{pid}")
    assert repo.run("terminal", "new", "name", "vim").returncode == 2
    assert repo.json("terminal", "list") == repo.json("workspace", "list") == []


def test_without_tmux_doctor_names_it_and_workspaces_still_work(repo, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    bare = {"PATH": str(tmp_path / "bin")}
    assert "install tmux" in repo.fails("terminal", "new", env=bare)
    [finding] = [check for check in repo.json("doctor", env=bare)["checks"] if check["name"] == "tmux"]
    assert not finding["ok"] and "install tmux" in finding["fix"]
    assert repo.json("workspace", "list") == []


def test_destroy_refuses_uncommitted_work_and_can_be_undone(repo):
    terminal = repo.json("terminal", "new", "dev")
    notes = Path(terminal["working_directory"], "notes.txt")
    notes.write_text("mine")
    assert "minionry terminal destroy dev --force" in repo.fails("terminal", "destroy", "dev")
    assert is_alive(terminal["pid"])
    repo.ok("terminal", "destroy", "dev", "--force")
    assert not is_alive(terminal["pid"]) and not notes.exists()
    repo.ok("workspace", "restore", "dev")
    assert notes.read_text() == "mine"


def test_destroy_ends_every_process_but_spares_minions_and_the_users_directory(repo, tmp_path):
    before, pids = contents(repo / "src"), tmp_path / "pids"
    stubborn = f"trap '' HUP TERM; echo \\$\\$ >> {pids}; exec sleep 600"
    script = f"""
        (setsid sh -c "{stubborn}" &); env -i sh -c "{stubborn}" &
        minionry run --agent shell --detach 'echo $$ > {tmp_path}/minion; exec sleep 600'; cat
    """
    start(repo, "busy", "sh", "-c", script)
    eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    minion = int(eventually(lambda: (tmp_path / "minion").exists() and (tmp_path / "minion").read_text()))
    repo.ok("terminal", "destroy", "busy", "--force")
    assert not any(is_alive(int(pid)) for pid in pids.read_text().split())
    assert is_alive(minion) and contents(repo / "src") == before
    repo.ok("minion", "stop", repo.json("minion", "list")[0]["id"])


def test_a_workspace_is_not_removed_under_a_terminal_or_a_minion(repo):
    path = repo.json("minion", "new", "mia", "--worktree", "--agent", "shell")["working_directory"]
    guest = start(repo.user.at(Path(path, "src")), "guest", *BASH)
    assert 'terminal "guest" works there' in repo.ok("minion", "dispose", "mia").stderr
    assert 'terminal "guest" is running' in repo.fails("workspace", "remove", "mia")
    repo.ok("workspace", "remove", "mia", "--force")
    assert not is_alive(guest["pid"]) and repo.json("terminal", "list") == []

    path = repo.json("terminal", "new", "host")["working_directory"]
    repo.ok("minion", "new", "max", "--dir", path, "--agent", "shell")
    assert 'minion "max" works there' in repo.ok("terminal", "destroy", "host").stderr
    assert Path(path).is_dir()


def test_terminals_and_their_workspaces_are_found_again_without_the_database(own_repo):
    terminal = own_repo.json("terminal", "new", "dev")
    own_repo.ok("down")
    for file in own_repo.user.home.glob("minionry.db*"):
        file.unlink()
    [found] = own_repo.json("terminal", "list")
    assert found == {key: terminal[key] for key in found}
    own_repo.ok("terminal", "send", "dev", "echo $((6 * 7))-$MINIONRY_WORKSPACE")
    shows(own_repo, "dev", "42-dev")
    assert own_repo.json("terminal", "destroy", "dev")["removed"]["id"] == terminal["workspace"]


def test_after_a_reboot_a_terminal_is_lost_and_its_workspace_is_not(own_repo):
    terminal = own_repo.json("terminal", "new", "dev")
    own_repo.ok("down")
    [server] = servers(own_repo.user)
    server.kill()
    eventually(lambda: not is_alive(terminal["pid"]))
    assert [each["state"] for each in own_repo.json("terminal", "list")] == ["lost"]
    assert "has gone" in own_repo.fails("terminal", "read", "dev")
    assert Path(terminal["working_directory"]).is_dir()


def test_two_homes_with_very_long_paths_keep_their_terminals_apart(tmp_path):
    with ExitStack() as cleanup:
        folders = {}
        for word in ("left", "right"):
            user = User(tmp_path / ("long" * 50) / word)
            cleanup.callback(user.close)
            cleanup.enter_context(with_terminals(user))
            folders[word] = user.at(user.root)
            start(folders[word], "same", "sh", "-c", f"echo {word}; cat")
        folders["left"].ok("reset", "--yes")
        assert shows(folders["right"], "same", "right") == "right"
        assert [each["state"] for each in folders["right"].json("terminal", "list")] == ["running"]
