from pathlib import Path

from tests.agents.builtin.script import url
from tests.support.machine import eventually, lacking
from tests.support.model_server import Run, Say, Stall, Write


def test_a_key_alone_gets_work_done_and_the_libraries_load_only_then(user, own_repo, model):
    keyed = {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": model.url}
    model.when("add a greeting", Write("hello.txt", "hi\n"), Run("git add -A && git commit -qm Greet"), Say("Added."))

    def loaded():
        """jiter is a compiled module that only the model libraries use."""
        maps = Path(f"/proc/{user.daemon().pid}/maps")
        return "jiter" in (maps if maps.exists() else lacking("/proc")).read_text()

    own_repo.ok("run", "true", "--agent", "shell", env=keyed)
    (found,) = (agent for agent in own_repo.json("doctor", env=keyed)["agents"] if agent["name"] == "builtin")
    assert found["fix"] is None and not loaded()
    if "run in a sandbox" not in found["detail"]:
        lacking("a sandbox that works")

    (result,) = own_repo.json("run", "add a greeting", env=keyed)

    assert (result["status"], result["output"]) == ("completed", "Added.") and loaded()
    assert own_repo.git("log", "--branches", "--format=%s", "--", "hello.txt") == "Greet"


def test_a_turn_carries_on_after_the_daemon_is_killed(user, own_repo, model):
    user.configure(f'[agents.local]\nmodel = "openai:small"\nbase_url = "{url("openai", model)}"\n')
    model.when("do two things", Write("first", "1"), stall := Stall())
    model.when("finish the task, which was:\n\ndo two things", Write("second", "2"))
    own_repo.ok("minion", "new", "bob", "--agent", "local")
    own_repo.ok("minion", "send", "bob", "do two things")
    eventually(stall.reached.is_set)

    user.kill_daemon()
    own_repo.ok("up", "--no-browser")

    eventually((own_repo / "second").exists)
    assert model.requests[-1].tool_results[0].endswith("first.")
