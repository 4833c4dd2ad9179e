import json
import os
import shutil

import pytest

from tests.support.machine import hung_mount, mounted


def works_in(repo, *options, name="m"):
    repo.ok("minion", "new", name, "--agent", "shell", *options)
    return repo.json("minion", "send", name, "pwd -P", "--wait")["output"].removesuffix("\n")


def test_the_default_is_the_projects_directory_also_from_a_subfolder(repo, tmp_path):
    assert works_in(repo.user.at(repo / "src")) == str(repo.path)
    (tmp_path / "plain").mkdir()
    assert works_in(repo.user.at(tmp_path / "plain")) == str(tmp_path / "plain")


@pytest.mark.parametrize(
    "name",
    ["with space", 'it\'s "quoted" $HOME `x`', "日本語 é", "-dash", "/".join(["long" * 50] * 15)],
    ids=lambda name: name[:12],
)
def test_any_name_works(repo, tmp_path, name):
    (tmp_path / name).mkdir(parents=True)
    assert works_in(repo, "--dir", tmp_path / name) == str(tmp_path / name)
    there = repo.user.repository(tmp_path / name)
    assert there.json("run", "--agent", "shell", "cat README.md")[0]["output"] == "hello\n"


def test_tilde_relative_paths_and_links_are_resolved(repo, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    home = repo.user.env["HOME"]
    assert works_in(repo, "--dir", "~/", name="home") == home
    assert works_in(repo.user.at(repo / "src"), "--dir", "../../link", name="relative") == str(tmp_path / "real")
    made = repo.user.at("/").json("-C", repo.path, "minion", "new", "named", "--dir", "src")
    assert made["working_directory"] == str(repo / "src")
    with repo.user.http() as http:
        body = {"project": str(repo.path), "name": "http", "agent": "shell", "working_directory": "src"}
        assert http.post("/api/minions", json=body).json()["working_directory"] == str(repo / "src")
        assert "relative path" in http.post("/api/minions", json=body | {"project": "repo"}).json()["error"]


@pytest.mark.parametrize(
    ("making", "path", "cause"),
    [
        ("true", "nope", "does not exist"),
        ("touch file", "file", "is a file, not a directory"),
        ("touch file", "file/inner", "part of it is a file"),
        ("ln -s gone link", "link", "is a link to gone, which does not exist"),
        ("ln -s loop loop", "loop", "loop of links"),
        ("mkdir -m 300 dark", "dark", "no permission to read"),
        ("mkdir -m 500 fixed", "fixed", "no permission to write"),
        ("mkdir -p shut/inner; chmod 0 shut", "shut/inner", "no permission to enter"),
        ("true", "x" * 300, "longer than this system allows"),
        ("true", "~nobody-by-this-name/x", "user who does not exist"),
        ("true", "a\nb", "line break"),
    ],
    ids=lambda value: value[:12],
)
def test_a_refusal_names_its_cause_and_makes_nothing(repo, making, path, cause):
    repo.sh(making)
    assert cause in repo.fails("minion", "new", "m", "--dir", path)
    assert repo.json("minion", "list") == []
    repo.sh("chmod -R u+rwx .")


def test_a_read_only_mount_is_named_as_such(repo, tmp_path):
    with mounted(tmp_path / "disc", "-t", "tmpfs", "-o", "ro", "none") as disc:
        assert "read-only file system" in repo.fails("minion", "new", "m", "--dir", disc)


def test_a_hung_mount_times_out_and_stalls_nobody(repo, tmp_path):
    repo.ok("minion", "new", "other", "--agent", "shell")
    with hung_mount(tmp_path / "nfs") as mount, repo.start("minion", "new", "m", "--dir", mount / "x") as stuck:
        assert repo.json("minion", "send", "other", "echo alive", "--wait")["output"] == "alive\n"
        assert "did not answer" in stuck.communicate()[1]
        assert "did not answer" in repo.fails("-C", mount / "x", "workspace", "new")


def test_allowed_roots_compares_whole_resolved_components(user, tmp_path):
    inside, sibling = user.repository(tmp_path / "src/app"), user.repository(tmp_path / "src2")
    (inside / "escape").symlink_to(sibling.path)
    user.configure(f"allowed_roots = [{json.dumps(str(tmp_path / 'src'))}]")
    assert works_in(inside, "--worktree").startswith(str(user.home))
    for path in (sibling.path, "escape", "../.."):
        assert "outside allowed_roots" in inside.fails("minion", "new", "n", "--agent", "shell", "--dir", path)
    assert "outside allowed_roots" in sibling.fails("run", "--agent", "shell", "true")
    assert "outside allowed_roots" in sibling.fails("minion", "new", "n", "--agent", "shell")
    user.configure(f"allowed_roots = [{json.dumps(str(sibling.path))}]")
    assert "outside allowed_roots" in inside.fails("minion", "send", "m", "true", "--wait")


def test_a_directory_that_vanishes_fails_the_minion_with_that_cause(repo, tmp_path):
    folder = tmp_path / "brief"
    folder.mkdir()
    works_in(repo, "--dir", folder)
    assert "vanished during the turn" in repo.fails("minion", "send", "m", f"rmdir {folder}", "--wait")
    assert f"{folder} does not exist" in repo.fails("minion", "send", "m", f"touch {tmp_path}/ran", "--wait")
    folder.symlink_to(repo.path)
    assert "is now a link" in repo.fails("minion", "send", "m", f"touch {tmp_path}/ran", "--wait")
    assert not (tmp_path / "ran").exists() and repo.json("minion", "show", "m")["state"] == "failed"
    os.unlink(folder)
    folder.mkdir()
    repo.ok("minion", "send", "m", "true", "--wait")


def test_a_directory_that_was_replaced_gets_a_new_agent_process(repo, tmp_path):
    folder = tmp_path / "again"
    folder.mkdir()
    repo.ok("minion", "new", "m", "--dir", folder)
    repo.ok("minion", "send", "m", "edit one", "--wait")
    shutil.move(folder, tmp_path / "moved")
    folder.mkdir()
    assert json.loads(repo.json("minion", "send", "m", "settings", "--wait")["output"])["directory"] == str(folder)


def test_a_directory_that_now_leads_to_a_name_which_is_not_utf8_fails_the_turn(repo, tmp_path):
    (given := tmp_path / "given").mkdir()
    repo.ok("minion", "new", "m", "--agent", "shell", "--dir", given)
    given.symlink_to(given.rename(tmp_path / "caf\udce9"))
    assert "caf" in repo.fails("minion", "send", "m", "true", "--wait")
    assert repo.json("minion", "show", "m")["state"] == "failed"
