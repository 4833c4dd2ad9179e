import json
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.machine import eventually, hung_mount
from tests.support.team import at_rest, hears, prompts, step, uses, with_settings

COMMS = int(os.environ.get("MINIONRY_TEST_COMMS", 240))


@pytest.fixture
def pair(repo, tmp_path):
    """Two minions of one project, one of them in another repository."""
    other = repo.user.repository(tmp_path / "other")
    repo.ok("minion", "new", "a")
    repo.ok("minion", "new", "b", "--dir", other.path)


def tell(repo, content, to="b", **more):
    return uses(repo, "a", "send_comm", to_minion_name=to, content=content, **more)


def call_as(http, token, tool, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    return http.post("/mcp", json=call, headers=headers).json()["result"]


def states(repo, kind):
    return [comm["state"] for comm in repo.json("comms") if comm["type"] == kind]


def busy(repo, tmp_path):
    repo.ok("minion", "send", "b", f"say busy\nwait {tmp_path}/go\nedit finished")
    hears(repo, "b", "busy")


def test_an_idle_or_stopped_recipient_is_woken(repo, pair):
    tell(repo, "first", summary="in short")
    assert 'task from minion "a": in short\nfirst\n' in hears(repo, "b", "first")
    repo.ok("minion", "stop", "b")
    tell(repo, "second")
    hears(repo, "b", "second")
    eventually(lambda: states(repo, "task") == ["delivered"] * 2)
    sent = [(comm["sender_name"], comm["content"]) for comm in repo.json("comms") if comm["type"] == "task"]
    assert sent == [("a", "first"), ("a", "second")]


def test_a_busy_recipient_gets_its_comms_after_its_turn_in_order(repo, pair, tmp_path):
    busy(repo, tmp_path)
    for word in ("one", "two", "three"):
        tell(repo, word)
    assert len(prompts(repo, "b")) == 1
    (tmp_path / "go").touch()
    assert re.findall(r"(?m)^(one|two|three)$", hears(repo, "b", "three")) == ["one", "two", "three"]
    assert (tmp_path / "other/finished").exists()


def test_wait_for_comms_returns_one_at_once_and_it_is_not_delivered_again(repo, pair):
    with repo.start("minion", "send", "b", f"say waiting\n{step('wait_for_comms')}", "--wait") as turn:
        hears(repo, "b", "waiting")
        tell(repo, "news", comm_type="info")
        [comm] = json.loads(turn.communicate()[0].removeprefix("waiting"))["comms"]
    assert (comm["from"], comm["content"]) == ("a", "news")
    assert "news" not in repo.json("minion", "send", "b", "Hello", "--wait")["output"]


def test_info_wakes_nobody_and_comes_with_the_next_turn(repo, pair):
    assert tell(repo, "for later", comm_type="info")["state"] == "quiet"
    assert repo.json("minion", "show", "b")["state"] == "idle" and prompts(repo, "b") == []
    assert "for later" in repo.json("minion", "send", "b", "Hello", "--wait")["output"]


@pytest.mark.parametrize("priority", ["pivot", "halt"])
def test_pivot_interrupts_and_delivers_and_halt_interrupts_and_holds(repo, pair, tmp_path, priority):
    busy(repo, tmp_path)
    tell(repo, "change course", interrupt_priority=priority)
    at_rest(repo)
    assert len(prompts(repo, "b")) == (2 if priority == "pivot" else 1)
    tell(repo, "go on")
    hears(repo, "b", "go on")
    assert re.findall("change course|go on", "".join(prompts(repo, "b"))) == ["change course", "go on"]
    assert not (tmp_path / "other/finished").exists()


@pytest.mark.parametrize("ending", ["pivot", "halt", "by itself"])
def test_a_wait_that_its_agent_has_given_up_takes_no_comm(user, own_repo, tmp_path, ending):
    with_settings(user, "max_running_agents = 1")  # so "a" runs only once the wait of "b" has begun
    for name in "ab":
        own_repo.ok("minion", "new", name)
    own_repo.ok("minion", "send", "b", f"token {tmp_path}/token\nwait {tmp_path}/go")
    token = eventually((tmp_path / "token").read_text).split()[1]
    with user.http() as http, ThreadPoolExecutor() as threads:
        waiting = threads.submit(call_as, http, token, "wait_for_comms")
        if ending == "by itself":
            uses(own_repo, "a", "whoami")
            (tmp_path / "go").touch()
        else:
            tell(own_repo, "change course", interrupt_priority=ending)
        at_rest(own_repo)
        tell(own_repo, "go on")
        assert waiting.result()["structuredContent"] == {"comms": []}
    hears(own_repo, "b", "go on")
    assert ("change course" in "".join(prompts(own_repo, "b"))) == (ending != "by itself")


def test_a_pivot_that_comes_as_a_turn_begins_is_delivered(repo, pair, tmp_path):
    with hung_mount(tmp_path / "slow") as mount:
        (tmp_path / "other/.env").symlink_to(mount / "x")  # the turn waits there, before it takes its comms
        tell(repo, "first")
        tell(repo, "change course", interrupt_priority="pivot")
        (tmp_path / "other/.env").unlink()
    assert "first" in hears(repo, "b", "change course")


def test_a_mistyped_recipient_is_refused_with_the_names_that_exist(repo, pair, tmp_path):
    repo.user.at(tmp_path / "other").ok("minion", "new", "stranger")
    for name in ("bb", "stranger", repo.user.at(tmp_path / "other").json("minion", "show", "stranger")["id"]):
        assert "The minions are: a, b" in tell(repo, "hello", to=name)["error"]
    assert repo.json("comms") == []


def test_a_comm_that_its_recipient_could_not_read_is_kept_for_later(repo, pair, tmp_path):
    (tmp_path / "other").rename(tmp_path / "unmounted")
    tell(repo, "important")
    eventually(lambda: repo.json("minion", "show", "b")["state"] == "failed")
    (tmp_path / "unmounted").rename(tmp_path / "other")
    assert "important" in repo.json("minion", "send", "b", "Hello", "--wait")["output"]


def test_the_user_has_an_inbox_and_hears_how_their_task_ended(repo, pair):
    tell(repo, "Which \x1b[2Jdatabase?", to="user", comm_type="question")
    assert "1 unread comm" in repo.ok("comms").stdout
    shown = repo.ok("comms", "inbox").stdout
    assert "a -> user" in shown and "database?" in shown and "\x1b" not in shown
    assert repo.json("comms", "inbox") == []
    repo.ok("comms", "send", "a", "say Postgres it is")
    assert eventually(lambda: repo.json("comms", "inbox"))[0]["content"] == "Postgres it is"


def test_everyone_who_gave_a_task_hears_how_it_ended(repo, pair, tmp_path):
    tell(repo, "say trying\nfail no credit")
    assert 'report from minion "b": failed' in hears(repo, "a", "stand-in failed: no credit")
    busy(repo, tmp_path)
    tell(repo, "say shared")
    repo.ok("comms", "send", "b", "say -answer")
    (tmp_path / "go").touch()
    hears(repo, "a", "\nshared-answer\n")
    assert [comm["content"] for comm in repo.json("comms", "inbox")] == ["shared-answer"]


def test_the_users_messages_and_comms_arrive_as_they_were_sent_but_a_pivot_goes_first(repo, pair, tmp_path):
    busy(repo, tmp_path)
    for command, word in (("comms", "one"), ("minion", "two"), ("comms", "three"), ("minion", "four")):
        repo.ok(command, "send", "b", f"say {word}")
    (tmp_path / "go").touch()
    hears(repo, "b", "say four")
    assert re.findall(r"say (\w+)", "\n".join(prompts(repo, "b"))) == ["busy", "one", "two", "three", "four"]
    repo.ok("minion", "send", "b", "say again\nhang")
    hears(repo, "b", "say again")
    repo.ok("minion", "send", "b", "say queued")
    repo.ok("comms", "send", "b", "say urgent", "--priority", "pivot")
    assert "say urgent" in hears(repo, "b", "say queued")


def test_a_command_that_a_halt_held_runs_when_its_shell_is_next_woken(repo):
    repo.ok("minion", "new", "sh", "--agent", "shell")
    repo.ok("comms", "send", "sh", "echo one >> ran", "--priority", "halt")
    assert not (repo / "ran").exists()
    repo.ok("minion", "send", "sh", "echo two >> ran", "--wait")
    repo.ok("comms", "send", "sh", "echo three >> ran", "--priority", "halt")
    repo.ok("comms", "resume")
    eventually(lambda: (repo / "ran").read_text().split() == ["one", "two", "three"])


def test_a_halt_holds_minions_that_are_stopped_or_made_after_it(user, own_repo):
    own_repo.ok("minion", "new", "old")
    own_repo.ok("comms", "halt")
    own_repo.ok("minion", "stop", "old")
    own_repo.ok("down")
    own_repo.ok("minion", "new", "new")
    for name in ("old", "new"):
        own_repo.ok("comms", "send", name, f"edit {name}.txt")
    eventually(lambda: [m["state"] for m in own_repo.json("minion", "list")] == ["paused"] * 2)
    assert not list(own_repo.path.glob("*.txt"))
    assert own_repo.json("run", "say asked for")[0]["output"] == "asked for"
    own_repo.ok("comms", "resume")
    eventually(lambda: (own_repo / "old.txt").exists() and (own_repo / "new.txt").exists())


def test_a_halt_stops_everyone_also_across_a_restart_and_resume_carries_on(user, own_repo, tmp_path):
    for name in "ab":
        own_repo.ok("minion", "new", name)
    busy(own_repo, tmp_path)
    own_repo.ok("comms", "halt")
    (tmp_path / "go").touch()
    own_repo.ok("comms", "send", "a", "edit woken")
    own_repo.ok("down")
    assert [m["state"] for m in own_repo.json("minion", "list")] == ["paused"] * 2
    assert not (own_repo / "finished").exists() and not (own_repo / "woken").exists()
    own_repo.ok("comms", "resume")
    eventually(lambda: (own_repo / "finished").exists() and (own_repo / "woken").exists())
    at_rest(own_repo)


def test_a_ring_of_three_that_always_reply_stops_by_itself(user, own_repo):
    with_settings(user, "max_hops = 7")
    for name in "abc":
        own_repo.ok("minion", "new", name)
    own_repo.ok("minion", "send", "a", "relay b c a")
    for rounds in (1, 2):
        [notice] = eventually(lambda: own_repo.json("comms", "inbox"))
        at_rest(own_repo)
        assert "max_hops (7)" in notice["content"]
        eventually(lambda: "handed" not in states(own_repo, "question"))
        assert states(own_repo, "question") == ["delivered"] * (8 * rounds - 1) + ["held"]
        own_repo.ok("comms", "resume" if rounds == 1 else "halt")


@pytest.mark.parametrize("budget", ["[minion_budget]\ntokens = 200", "[project_budget]\ndollars = 0.03"])
def test_a_budget_pauses_work_and_tells_the_user(user, own_repo, budget):
    with_settings(user, budget)
    for name in "ab":
        own_repo.ok("minion", "new", name)
    for name in "baa":
        own_repo.ok("minion", "send", name, "say spent", "--wait")
    own_repo.ok("minion", "send", "a", "edit later")
    [notice] = eventually(lambda: own_repo.json("comms", "inbox"))
    assert "_budget in your config.toml" in notice["content"]
    assert own_repo.json("minion", "show", "a")["state"] == "paused" and not (own_repo / "later").exists()
    with_settings(user)
    own_repo.ok("comms", "resume")
    eventually((own_repo / "later").exists)


@pytest.mark.timeout(120 + COMMS // 10)
def test_no_comm_is_lost_or_out_of_order_across_a_crash(user, own_repo):
    """MINIONRY_TEST_COMMS sets how many, among a hundredth as many minions."""
    with_settings(user, "max_hops = 1_000_000\nmax_running_agents = 100")
    names = [f"m{number}" for number in range(max(COMMS // 100, 6))]
    tokens, answered = {}, []
    with user.http() as http:
        for name in names:
            body = {"project": str(own_repo.path)}
            http.post("/api/minions", json=body | {"name": name}).raise_for_status()
            turn = http.post(f"/api/minions/{name}/send", json=body | {"text": "token"}).json()["turn"]
            tokens[name] = http.get(f"/api/turns/{turn}?wait=60").json()["output"].split()[1]

    def send(senders, numbers):
        chance = random.Random(numbers[0])
        with user.http() as http:
            for number in numbers:
                sender = chance.choice(senders)
                to = chance.choice([name for name in names if name != sender])
                arguments = {"to_minion_name": to, "content": f"note-{sender}-{number}", "comm_type": "question"}
                try:
                    assert not call_as(http, tokens[sender], "send_comm", **arguments).get("isError")
                    answered.append((sender, to, number))
                except httpx.TransportError:
                    return

    for first, last in ((0, COMMS), (COMMS, COMMS + COMMS // 2 + 3)):
        threads = [
            threading.Thread(target=send, args=(names[part::3], range(first + part, last, 3))) for part in range(3)
        ]
        for thread in threads:
            thread.start()
        if first == 0:
            eventually(lambda: len(answered) >= COMMS // 2, 600)
            user.kill_daemon()
        for thread in threads:
            thread.join()
    assert len(answered) >= COMMS
    eventually(lambda: all(m["state"] == "idle" for m in own_repo.json("minion", "list")), 300)
    for name in names:
        seen = list(dict.fromkeys(re.findall(r"Comm (\d+),.*\nnote-(\w+)-(\d+)", "".join(prompts(own_repo, name)))))
        assert [int(comm) for comm, _, _ in seen] == sorted(int(comm) for comm, _, _ in seen)
        arrived = [(sender, name, int(number)) for _, sender, number in seen]
        assert {each for each in answered if each[1] == name} <= set(arrived)
        for sender in names:
            assert (numbers := [number for who, _, number in arrived if who == sender]) == sorted(numbers)
