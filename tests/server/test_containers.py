"""The daemon in a mount namespace, where the host's folder has another path and is hidden at its own."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minionry.errors import MinionryError
from minionry.workspaces.mapping import PathMap
from tests.support.team import with_settings

ROOT = Path("/workspace")
names = st.text("abZé 日.~-_$", min_size=1, max_size=5).filter(lambda name: name.strip(". ") == name)
parts = st.lists(names, max_size=4)
HOSTS = {"/home/me/src": "/", "/": "/", "C:\\Users\\Me\\src": "\\", "d:\\": "\\", "\\\\wsl$\\Ubuntu\\src": "\\"}


@given(host_root=st.sampled_from(sorted(HOSTS)), inner=parts, ending=st.sampled_from(["", "/", "/x/..", "/."]))
def test_a_path_maps_there_and_back(host_root, inner, ending):
    mapping, separator = PathMap(host_root, ROOT), HOSTS[host_root]
    on_host = separator.join([host_root.rstrip(separator), *inner]) if inner else host_root
    inside = mapping.to_container(on_host + ending)
    assert inside == str(ROOT.joinpath(*inner))
    assert mapping.to_host(inside) == on_host


@given(host_root=st.sampled_from(["/home/me/src", "C:\\src"]), suffix=names, inner=parts)
def test_nothing_beside_the_root_maps(host_root, suffix, inner):
    for outside in (f"{host_root}{suffix}", f"{host_root}/../{suffix}", f"{host_root}/a/../.."):
        with pytest.raises(MinionryError, match="outside"):
            PathMap(host_root, ROOT).to_container("/".join([outside, *inner]))


@pytest.mark.parametrize(
    ("host_root", "host_home", "path"),
    [
        ("~/src", "/home/me", "/home/me/src/app"),
        ("/home/me/src/", "/home/me/", "~/src/app/"),
        ("~/src", None, "~/src/app"),
        ("~/src", "C:\\Users\\Me", "c:\\users\\me\\src\\app"),
        ("c:/Users/Me/src", None, "C:\\Users\\Me\\src\\app\\"),
        ("C:\\src", None, "/c:/src/app"),
        ("C:\\src", None, "\\\\?\\C:\\src\\app"),
        ("~\\src", "C:\\Me", "~\\src\\lib\\..\\app"),
    ],
)
def test_a_path_can_be_spelled_as_hosts_spell_it(host_root, host_home, path):
    assert PathMap(host_root, ROOT, host_home).to_container(path) == "/workspace/app"


def test_only_whole_paths_are_mapped_in_a_message():
    said = PathMap("C:\\src", ROOT).in_prose("see /workspace/a/b, not /workspace2, /api/workspace or /workspace.old")
    assert said == "see C:\\src\\a\\b, not /workspace2, /api/workspace or /workspace.old"


@pytest.mark.parametrize(
    ("host_root", "sent", "says"),
    [
        ("/home/me/src", "/workspace/my app", "If that is the container's path, send /home/me/src/my app"),
        ("/workspace/team", "/else", "/else is outside the host's /workspace/team, which is mounted at /workspace"),
        ("C:\\Users\\Me\\src", "~\\src\\app", "set HOST_HOME"),
        ("~/src", "~\\src\\app", "set HOST_HOME"),
    ],
)
def test_a_refusal_reaches_the_client_as_it_was_written(host_root, sent, says):
    mapping = PathMap(host_root, ROOT)
    with pytest.raises(MinionryError) as refusal:
        mapping.to_container(sent)
    said = mapping.in_prose(f"{refusal.value.message} ({refusal.value.hint})")
    assert said.startswith(f"{sent} is outside") and says in said


def test_a_space_in_a_folders_name_does_not_end_a_path_in_a_message(tmp_path):
    (tmp_path / "my app").mkdir()
    said = PathMap("C:\\src", tmp_path).in_prose(f"{tmp_path}/my app/nope/x is in {tmp_path}/a and/or {tmp_path}")
    assert said == "C:\\src\\my app\\nope\\x is in C:\\src\\a and/or C:\\src"


@pytest.mark.parametrize(
    ("root", "inside"),
    [("~/src/my app", "/workspace/my app"), ("~", "/workspace"), ("/workspace/a", "/workspace/a"), ("/opt", "/opt")],
)
def test_an_allowed_root_can_be_spelled_for_either_side(root, inside):
    assert PathMap("~/src", ROOT, "/home/me").allowed_root(root) == inside


def chat(http, directory, model, text):
    body = {"model": model, "working_directory": str(directory), "messages": [{"role": "user", "content": text}]}
    return http.post("/v1/chat/completions", json=body).json()


def test_chat_works_on_the_hosts_files(container, user, tmp_path):
    repo, http = container

    def said(model, text):
        reply = chat(http, "~/src/app/", model, text)
        assert reply["working_directory"] == str(repo.path)
        return reply["choices"][0]["message"]["content"]

    assert said("shell", "pwd") == f"{tmp_path}/workspace/app\n"
    assert said("shell", "ls").split() == ["README.md", "src"]
    for text in ("created", "edited"):
        said("stand-in", f"edit new.txt {text}")
        assert (repo / "new.txt").read_text() == f"{text}\n"
    said("stand-in", "run git add new.txt && git commit -qm inside")
    assert repo.git("log", "-1", "--format=%s") == "inside"
    assert f"mapped '~/src/app/' to '{tmp_path}/workspace/app'" in (user.home / "logs/daemon.log").read_text()


def test_a_path_outside_the_root_is_refused_with_both_roots_and_the_setting(container, tmp_path):
    repo, http = container
    (repo / "escape").symlink_to("/tmp")
    for path in (tmp_path / "host/src2", f"{repo.path}/../../src2", tmp_path / "workspace/app", repo / "escape"):
        message = chat(http, path, "shell", "touch ran")["error"]["message"]
        assert f"{tmp_path}/host/src," in message and f"at {tmp_path}/workspace" in message, message
        assert "HOST_WORKSPACE_ROOT" in message
    assert "HOST_WORKSPACE_ROOT" in repo.fails("minion", "new", "m", "--dir", "../..")
    assert f"{repo.path}/nope does not exist" in repo.fails("minion", "new", "m", "--dir", "nope")


def test_allowed_roots_can_be_the_hosts_paths(container, user):
    repo, http = container
    with_settings(user, 'allowed_roots = ["~/src/app/src"]')
    assert chat(http, "~/src/app/src", "shell", "echo in")["choices"][0]["message"]["content"] == "in\n"
    assert f"allowed_roots ({repo.path}/src)" in chat(http, "~/src/app", "shell", "true")["error"]["message"]


def test_workspaces_are_where_the_host_sees_them_and_its_git_works_there(container, tmp_path):
    repo, http = container
    work = repo.workspace("w")
    assert work.path.is_relative_to(tmp_path / "host/src")
    repo.git("worktree", "prune")
    work.commit({"from-host": "1"})
    assert [file["path"] for file in work.json("workspace", "diff", "w")["files"]] == ["from-host"]
    assert repo.json("minion", "new", "m", "--dir", work.path)["working_directory"] == str(work.path)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_minions"}}
    listed = http.post("/mcp", json=call, params={"project": str(repo.path)}, headers={"Accept": "application/json"})
    assert listed.json()["result"]["structuredContent"]["minions"][0]["working_directory"] == str(work.path)
    repo.ok("workspace", "remove", "w")
    repo.ok("workspace", "warm")
    assert repo.json("workspace", "restore", "w")["path"] == str(work.path)
    assert work.git("status", "--porcelain") == "" and (work / "from-host").exists()
    assert str(tmp_path / "workspace") not in json.dumps(repo.json("status"))
