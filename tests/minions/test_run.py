import json
import shutil
from pathlib import Path

import psutil

from tests.support.machine import eventually
from tests.support.screen import Screen
from tests.support.user import contents


def meet(tmp_path, mine, everyone):
    """A command that ends only if all the others run at the same time."""
    others = " && ".join(f"test -e {tmp_path}/{name}" for name in everyone)
    return f"echo {mine} > {mine}.txt; touch {tmp_path}/{mine}; until {others}; do sleep 0.02; done; ls"


def test_three_prompts_run_at_once_each_in_its_own_worktree(repo, tmp_path):
    def checkout(copy):
        """Git's folder is not even walked, since spares are being built in it."""
        return contents(shutil.copytree(repo.path, tmp_path / copy, True, shutil.ignore_patterns(".git")))

    before = checkout("before")
    results = repo.json("run", *(meet(tmp_path, name, "abc") for name in "abc"), "--agent", "shell")
    assert [result["status"] for result in results] == ["completed"] * 3
    assert [set(result["output"].split()) - {"README.md", "src"} for result in results] == [{f"{n}.txt"} for n in "abc"]
    for result, name in zip(results, "abc", strict=True):
        work = repo.user.at(result["workspace"]["path"])
        assert work.git("branch", "--show-current") == f"minionry/{result['name']}"
        assert result["diff"]["files"] == [{"path": f"{name}.txt", "added": 1, "deleted": 0, "old_path": None}]
    assert checkout("after") == before


def test_the_table_has_diffstats_costs_and_the_next_command(repo):
    shown = repo.ok("run", "edit notes.txt hello\nsay I wrote it", "say nothing to do").stdout
    assert "I wrote it" in shown and "1 file, +1 -0" in shown and "no changes" in shown and "110 tokens, $0.01" in shown
    review = next(line for line in shown.split("\n") if line.startswith("Review:")).removeprefix("Review:")
    assert "+hello" in repo.sh(review)


def test_a_failure_is_never_shown_as_success(repo):
    result = repo.run("run", "--json", "say fine", "say partly\ncrash", "fail out of credit", "stop refusal")
    results = json.loads(result.stdout)
    assert result.returncode == 1
    assert [each["status"] for each in results] == ["completed", "failed", "failed", "failed"]
    assert (
        results[1]["output"] == "partly" and "out of credit" in results[2]["error"] and "out of credit" in result.stderr
    )
    assert "status 3" in repo.run("run", "--agent", "shell", "exit 3").stdout


def test_the_same_prompt_gets_new_names_every_time(repo):
    names = [result["name"] for result in repo.json("run", "--agent", "shell", "true", "true")]
    repo.user.at(repo.json("workspace", "path", "true")["path"]).commit({"kept": "1"})
    repo.ok("workspace", "remove", "true")
    repo.ok("minion", "dispose", "true")
    assert [*names, repo.json("run", "--agent", "shell", "true")[0]["name"]] == ["true", "true-2", "true-3"]


def test_uncommitted_changes_are_warned_of_or_carried(repo):
    repo.write({"README.md": "draft"})
    plain = repo.ok("run", "--agent", "shell", "cat README.md", "--json")
    assert "1 uncommitted file" in plain.stderr and json.loads(plain.stdout)[0]["output"] == "hello\n"
    carried = repo.ok("run", "--agent", "shell", "cat README.md", "--json", "--with-changes")
    assert carried.stderr == "" and json.loads(carried.stdout)[0]["output"] == "draft"


def test_a_prompt_can_come_from_a_file_as_windows_saves_it(repo):
    repo.write({"task.txt": "\ufeffecho one\r\necho two\r\n", "wide.txt": "echo".encode("utf-16"), "empty": " \n"})
    assert repo.json("run", "--agent", "shell", "@task.txt")[0]["output"] == "one\ntwo\n"
    assert "No such file" in repo.fails("run", "@missing.txt")
    assert "not UTF-8" in repo.fails("run", "@wide.txt")
    refused = repo.run("run", "say x", "@empty")
    assert refused.returncode == 2 and "a PROMPT is empty" in refused.stderr
    assert len(repo.json("workspace", "list")) == 1


def test_with_no_agent_installed_it_says_how_to_get_one_and_makes_nothing(user, own_repo):
    user.configure("")
    said = own_repo.fails("run", "rm -rf everything")
    assert "npm install" in said and "--agent shell" in said
    assert "nope" in own_repo.fails("run", "--agent", "nope", "x")
    assert own_repo.worktrees() == [own_repo.path]


def test_detach_returns_at_once_and_the_work_goes_on(repo, tmp_path):
    [result] = repo.json("run", "--detach", f"wait {tmp_path}/go\nedit done.txt")
    assert result["status"] == "running"
    (tmp_path / "go").touch()
    eventually(Path(result["workspace"]["path"], "done.txt").exists)


def test_a_terminal_shows_what_each_is_doing_and_ctrl_c_stops_them(repo, tmp_path):
    with Screen(
        repo, "run", f"say reading the parser\nedit kept.txt\nspawn {tmp_path}/pid\nsay now testing\nhang"
    ) as screen:
        screen.wait_for("now testing")
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        screen.type("\x03")
        assert screen.exit_status() == 1
        assert "it was stopped" in screen.text() and "1 file" in screen.text()
    [minion] = repo.json("minion", "list")
    assert minion["state"] == "stopped" and Path(minion["working_directory"], "kept.txt").exists()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_an_agents_text_cannot_act_on_the_terminal(repo, tmp_path):
    nasty = r"printf '\033]0;title\007\033[2J[bold red]x[/nope]\233'"
    prompt = f'{nasty} | tee "$({nasty} | tr -d /)"; until test -e {tmp_path}/go; do sleep 0.02; done'
    with Screen(repo, "run", "--agent", "shell", prompt) as screen:
        screen.wait_for("[bold red]x[/nope]")  # in the live view
        (tmp_path / "go").touch()
        assert screen.exit_status() == 0
        shown = screen.text()
    [name] = (minion["name"] for minion in repo.json("minion", "list"))
    for command in (["minion", "log", name], ["workspace", "diff", name], ["workspace", "diff", name, "--stat"]):
        with Screen(repo, *command) as screen:
            assert screen.exit_status() == 0
            shown += screen.text()
    assert "[bold red]x[/nope]" in shown and "\x1b]" not in shown and "\x1b[2J" not in shown and "\x07" not in shown


def test_a_run_outlives_its_client(repo, tmp_path):
    with repo.start("run", f"say hi\nwait {tmp_path}/go\nedit done.txt") as client:
        [minion] = eventually(lambda: [each for each in repo.json("minion", "list") if each["session"]])
        client.kill()
    (tmp_path / "go").touch()
    eventually(Path(minion["working_directory"], "done.txt").exists)


def test_each_run_has_its_own_commands_environment_and_none_is_stored(repo):
    for secret in ("first-s3cret", "second-s3cret"):
        [result] = repo.json("run", "--agent", "shell", "printf %s $KEY | tr a-z A-Z", env={"KEY": secret})
        assert result["output"] == secret.upper()
    for folder in (repo.user.home, repo / ".git"):
        assert repo.sh(f"grep -rl s3cret {folder}", check=False) == ""
