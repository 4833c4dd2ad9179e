"""Tab and `minionry cd`, typed into bash, zsh and fish."""

import json
import os

from tests.support.machine import eventually
from tests.support.screen import Screen

AWKWARD = [
    "a b",
    "b$(touch ran)",
    "c`touch ran`",
    "d;touch ran",
    "e'f\"g\\h",
    "f*?[x]{y,z}",
    "g!!#&|<>ran",
    "h:i=j@k",
    "ié~(touch ran)",
]


def has_run(folder):
    """Unlike rglob, os.walk passes over a folder that goes meanwhile, as those of a spare in the making do."""
    return any("ran" in folders + files for _, folders, files in os.walk(folder))


def test_commands_options_choices_and_paths_complete_without_a_daemon(user, own_repo, shell):
    own_repo.write({"my docs/the task.md": "", "my file": ""})
    terminal = shell(own_repo)
    for keys, words in {
        "worksp\tres\tx": ["workspace", "restore", "x"],
        "run --perm\te\tx": ["run", "--permissions", "edits", "x"],
        "run --permissions=e\tx": ["run", "--permissions=edits", "x"],
        "-C s\tx stat\t": ["-C", "src/x", "status"],
        "minion new m --dir my\t": ["minion", "new", "m", "--dir", "my docs/"],
        "minion new m --dir=../re\ts\tx": ["minion", "new", "m", "--dir=../repo/src/x"],
        "run @my\\ d\t\tx": ["run", "@my docs/the task.md", "x"],
        "-C src run @a\t": ["-C", "src", "run", "@app.py"],
        "workflow run 'my f\t": ["workflow", "run", "my file"],
        "workflow run ~/.local/sh\tx": ["workflow", "run", f"{own_repo.path.parent}/shell-home/.local/share/x"],
        "workspace path RE\t": ["workspace", "path", "RE"],
    }.items():
        assert terminal.completes(keys) == words
    assert user.daemon() is None


def test_names_stay_text(repo, shell):
    empty = json.dumps({"tasks": [], "name": "$(touch ran) `touch ran` \x1b]0;title\x07"})
    repo.write({f".minionry/workflows/x{name}.json": empty for name in AWKWARD})
    repo.write({f"files/{name}": "" for name in [*AWKWARD, "j\ntouch ran", "k\x1b[2J", "l b", "l$(touch ran)"]})
    repo.ok("workflow", "list")  # which starts the daemon, as a Tab would not
    terminal = shell(repo)
    for name in AWKWARD:
        assert terminal.completes(f"workflow run files/{name[0]}\t")[2:] == [f"files/{name}"]
    for name in AWKWARD[1:5]:
        # A busy machine may miss the deadline of a Tab.
        eventually(lambda name=name: terminal.completes(f"workflow run x{name[0]}\t")[2:] == [f"x{name}"])
    assert terminal.completes("workflow run files/j\t files/k\t")[2:] == ["files/j", "files/k"]
    assert terminal.completes('workflow run "files/a\t')[2:] == ["files/a b"]
    if terminal.name == "bash":  # it stops after the backslash that both names go on with
        assert terminal.completes("workflow run files/l\t$\t")[2:] == ["files/l$(touch ran)"]
    assert not has_run(repo.path) and b"]0;title" not in terminal.shown


def test_cd_goes_to_a_workspace_and_back(shared_user, tmp_path, shell):
    repo = shared_user.repository(tmp_path / "the $(touch ran) 'repo ")
    auth = repo.workspace("auth")
    terminal = shell(repo)
    eventually(lambda: terminal.completes("cd a\t") == ["cd", "auth"])
    assert terminal.after("minionry cd auth") == (0, auth.path)
    assert terminal.after("minionry cd nowhere") == (1, auth.path)
    assert terminal.after("minionry cd --help; minionry cd --json") == (0, auth.path)
    assert terminal.after("cd src; minionry cd") == (0, repo.path)
    assert terminal.after("cd src; minionry cd") == (0, repo.path)
    assert terminal.after("cd ..; minionry -C the* cd auth") == (0, auth.path)
    assert terminal.after("minionry workspace nonsense") == (2, auth.path)
    assert b"nowhere" in terminal.shown and not has_run(tmp_path)


def test_cd_without_the_function_says_how_to_get_it(repo):
    with Screen(repo, "cd") as screen:
        assert screen.exit_status() == 1 and "minionry shell-init" in screen.text()
    assert os.path.samefile(repo.json("cd")["path"], repo.path)
