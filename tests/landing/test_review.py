from tests.landing.support import LINES, edited, events, hire, work
from tests.support.machine import eventually
from tests.support.team import hears, prompts


def patch(http, name, review, path):
    about = {**http.params, "base": review["base"], "tree": review["tree"], "path": path}
    return http.get(f"/api/reviews/{name}/file", params=about)


def comment(http, name, review, *comments, **more):
    body = {**http.params, "base": review["base"], "tree": review["tree"], "comments": list(comments), **more}
    return http.post(f"/api/reviews/{name}/comments", json=body)


def test_a_diff_comes_file_by_file_with_renames_binary_and_huge_files(repo, http):
    repo.commit({"old": LINES, "swap": "file\n", "*": "star\n"})
    a = repo.workspace("a")
    a.sh("git mv old new; git commit -qm move; rm README.md swap; chmod +x src/app.py")
    a.write({"new": edited(2, "two"), "image": b"\0\1", "huge": "line\n" * 300_000, "swap/inner": "x\n", "*": "x\n"})
    repo.commit({"theirs": "x"})
    review = http.get("/api/reviews/a").json()
    files = {each["path"]: each for each in review["files"]}
    assert {path: each["status"] for path, each in files.items()} == {
        "*": "modified",
        "README.md": "deleted",
        "huge": "added",
        "image": "added",
        "new": "renamed",
        "src/app.py": "modified",
        "swap": "deleted",
        "swap/inner": "added",
    }
    assert (review["commits"], review["added"], review["deleted"]) == (1, 300_003, 4)
    assert files["new"]["old_path"] == "old" and files["image"]["binary"] and files["src/app.py"]["mode"] == "100755"
    a.write({"new": "changed since\n"})
    patches = {path: patch(http, "a", review, path).json()["patch"] for path in files}
    assert files["huge"]["too_large"] and patches.pop("huge") is None
    assert all(text.count("diff --git") == 1 for text in patches.values())
    assert "rename from old" in patches["new"] and "-line 2\n+two\n" in patches["new"] and "Binary" in patches["image"]
    assert patch(http, "a", review, "../../etc/passwd").status_code == 404
    assert patch(http, "a", review | {"tree": "0" * 40}, "new").status_code == 404
    assert patch(http, "a", review | {"base": "--output=x"}, "new").status_code == 400


def test_line_comments_reach_the_minion_as_one_message_with_their_lines(repo, http):
    repo.commit({"f": LINES})
    hire(repo, "a").write({"f": edited(2, "careless")})
    review = http.get("/api/reviews/a").json()
    assert comment(http, "a", review).status_code == 400
    assert "has no line 99" in comment(http, "a", review, {"path": "f", "line": 99, "text": "?"}).json()["error"]
    remarks = [{"path": "f", "line": 2, "text": "Why?"}, {"path": "f", "line": 2, "side": "old", "text": "Keep this"}]
    assert comment(http, "a", review, *remarks, summary="Nearly.").json()["state"] == "queued"
    assert hears(repo, "a", "Nearly.").endswith(
        "1. In f, line 2\n| careless\nWhy?\n\n2. In f, line 2 before your change\n| line 2\nKeep this"
    )
    assert len(prompts(repo, "a")) == 1


def test_comments_are_never_run_by_a_shell_nor_sent_to_nobody(repo, http):
    hire(repo, "shell", "--agent", "shell").write({"a": "x"})
    work(repo, "empty", {"a": "x"})
    for name, why in (("shell", "is a shell"), ("empty", "no minion works there")):
        review = http.get(f"/api/reviews/{name}").json()
        assert why in comment(http, name, review, summary="touch ran").json()["error"]
    assert http.get("/api/reviews/nobody").status_code == 404


def test_a_minion_outside_any_workspace_can_be_reviewed(repo, http, tmp_path):
    repo.git("worktree", "add", "--quiet", "-b", "mine", tmp_path / "mine")
    repo.user.at(tmp_path / "mine").commit({"committed": "x\n"})
    repo.write({"src/app.py": "new\n"})
    for name, directory, path in (("guest", tmp_path / "mine", "committed"), ("home", repo / "src", "src/app.py")):
        repo.ok("minion", "new", name, "--dir", directory)
        review = http.get(f"/api/reviews/{name}").json()
        assert [each["path"] for each in review["files"]] == [path]
        assert f"+++ b/{path}" in patch(http, name, review, path).json()["patch"]


def test_an_event_says_when_a_working_minions_diff_has_changed(repo, http, tmp_path):
    a = hire(repo, "a")
    repo.ok("minion", "send", "a", f"wait {tmp_path}/go")
    http.get("/api/conflicts")
    a.write({"new": "x"})
    tree = http.get("/api/reviews/a").json()["tree"]
    eventually(lambda: [each for each in events(http, "workspace.edited") if each["data"]["tree"] == tree])
    (tmp_path / "go").touch()
