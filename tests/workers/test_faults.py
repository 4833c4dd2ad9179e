"""Whatever dies, hangs or restarts, each task has one result."""

import signal
import time
from collections import Counter

import psutil

from tests.support.machine import eventually, mounted
from tests.support.postgres import Wire
from tests.workers.support import Host, on_origin
from tests.workflows.support import events, files, lines, saved, shell, start, task, until, wait


def gated(name, folder):
    """It waits for a file with the name of its host."""
    return shell(
        name, f"echo $HOST_NAME | tee {name}; echo $HOST_NAME:$$ >> {folder}/log; {until(f'{folder}/$HOST_NAME.go')}"
    )


def told(team, execution, wanted):
    with team.owner.http() as http:
        return Counter(data["taskId"] for name, data, _ in events(http, execution) if name == wanted)


def test_the_tasks_of_a_killed_a_frozen_and_a_cut_off_worker_move_and_count_once(own_team, tmp_path):
    team, repo, wire = own_team, own_team.project(tmp_path), Wire(own_team.postgres.port)
    killed, frozen = (team.add(name, "--capacity", "1") for name in ("killed", "frozen"))
    for host in (
        team.add("cut", "--capacity", "1", port=wire.port),
        team.add("well", "--capacity", "4"),
        killed,
        frozen,
    ):
        host.ready()
    repo.ok("workers", "drain", "well")
    execution = start(repo, [gated(f"t{n}", tmp_path) for n in range(3)], "--distributed")
    pids = dict(each.split(":") for each in lines(tmp_path / "log", 3))
    repo.ok("workers", "resume", "well")

    killed.stop(signal.SIGKILL), frozen.process.send_signal(signal.SIGSTOP), wire.whole.clear()
    struck = time.time()
    (tmp_path / "frozen.go").touch(), (tmp_path / "cut.go").touch()  # so each has a result when it comes back
    eventually(lambda: len(lines(tmp_path / "log")) == 6, 90)
    assert team.states() == {"killed": "lost", "frozen": "lost", "cut": "lost", "well": "active"}
    assert "/results/" in on_origin(repo)  # the one that is cut off still reaches the remote
    eventually(lambda: {each["host"] for each in repo.json("minion", "list")} == {"well"})
    with team.owner.http() as http:
        log = http.get(f"/api/execution-events/{execution}").json()
    assert [each["time"] < struck + 30 for each in log if each["kind"] == "execution.task-moved"] == [True] * 3

    frozen.process.send_signal(signal.SIGCONT), wire.whole.set(), killed.start().ready()
    team.reaches(killed="active", frozen="active", cut="active")
    eventually(lambda: all("given to another" in team.hosts[name].said() for name in ("frozen", "cut")))
    assert "/results/" not in on_origin(repo)
    eventually(lambda: not team.postgres.query(team.database, "SELECT 1 FROM reports"))
    assert set(repo.json("workflow", "show", execution)["taskStatuses"].values()) == {"executing"}
    eventually(lambda: not psutil.pid_exists(int(pids["killed"])))
    (tmp_path / "well.go").touch()
    state = wait(repo, execution)
    assert files(repo, state) == {"t0": "well", "t1": "well", "t2": "well"} and on_origin(repo) == ""
    assert [[each["host"] for each in task["attempts"]] for task in state["tasks"]] == [["well"]] * 3
    assert told(team, execution, "task-complete") == told(team, execution, "task-start") == {"t0": 1, "t1": 1, "t2": 1}
    clone = killed.at(killed.home / "clones" / state["project"])
    assert "+killed" in clone.git("log", "--patch", "--glob=refs/minionry/executions")
    wire.close()


def test_restarts_of_postgres_and_of_the_daemon_repeat_nothing_and_lose_nothing(own_team, tmp_path):
    team, repo, log, gate = own_team, own_team.project(tmp_path), tmp_path / "log", tmp_path / "gate"
    for host in [team.add(name, "--capacity", "2") for name in "abc"]:
        host.ready()
    chain = [shell(f"t{n}", f"echo t{n} | tee -a {log} t{n}; sleep 0.2", *[f"t{n - 4}"] * (n >= 4)) for n in range(32)]
    talker = shell("talker", f"for n in $(seq 100); do echo $n; sleep 0.05; done; {until(gate)}; echo end")
    asker = shell("asker", "run touch asked", agent="stand-in")
    execution = start(repo, [talker, asker, *chain], "--distributed")

    for done, mode in ((4, "fast"), (12, "immediate")):
        lines(log, done)
        team.postgres.stop(mode)
        time.sleep(1)
        team.postgres.start()
    eventually(lambda: len(lines(log)) >= 20, 90)
    team.owner.kill_daemon()
    gate.touch()
    [waiting] = eventually(lambda: [each for each in repo.json("minion", "list") if each["approvals"]])
    repo.ok("minion", "approve", waiting["name"])

    state = wait(repo, execution)
    names = [each["id"] for each in chain]
    assert state["status"] == "completed" and sorted(lines(log)) == sorted(names)
    assert files(repo, state) == {"asked": "", **{name: name for name in names}}
    assert (
        told(team, execution, "worker-start")
        == told(team, execution, "task-complete")
        == Counter([*names, "talker", "asker"])
    )
    transcript = repo.json("minion", "log", task(state, "talker")["minionId"])
    said = "".join(each["data"]["text"] for each in transcript if each["kind"] == "minion.text")
    assert said.split() == [*map(str, range(1, 101)), "end"]
    assert on_origin(repo) == "" and repo.json("minion", "list") == []


def test_a_worker_that_is_stopped_hands_its_task_on_and_a_name_has_one_worker(own_team, tmp_path):
    team, repo = own_team, own_team.project(tmp_path)
    assert "no worker is taking tasks" in repo.fails(
        "workflow", "run", saved(repo, [shell("a", "true")]), "--distributed"
    )
    first = team.add("first").ready()
    twin = Host(tmp_path / "elsewhere/first", first.env["MINIONRY_DATABASE_URL"])
    assert 'named "first" is running' in twin.at(tmp_path).fails("worker", "--name", "first")
    execution = start(repo, [gated("t", tmp_path)], "--distributed")
    [pid] = (each.split(":")[1] for each in lines(tmp_path / "log", 1))

    assert first.stop(signal.SIGHUP) == 0 and not psutil.pid_exists(int(pid))
    assert len(first.at(tmp_path).json("status")["workspaces"]) == 1  # its own records, though it does not run
    assert team.states() == {"first": "stopped"}
    with team.owner.http() as http:
        eventually(lambda: "waits for a worker that has shell" in http.get(f"/api/execution-events/{execution}").text)
    (tmp_path / "second.go").touch()
    team.add("second", "--capacity", "9", settings="max_workspaces = 3")
    assert files(repo, wait(repo, execution)) == {"t": "second"}
    repo.ok("workers", "forget", "first")
    assert [(each["name"], each["capacity"]) for each in repo.json("workers")] == [("second", 3)]


def test_finished_work_outlasts_a_remote_that_is_away_a_read_only_database_and_a_long_backlog(own_team, tmp_path):
    team, repo, log = own_team, own_team.project(tmp_path), tmp_path / "log"
    first, origin = team.add("first").ready(), tmp_path / "origin.git"
    talk = f"until test -e {tmp_path}/enough; do echo word; sleep 0.02; done"
    tasks = [shell("writes", f"echo writes >> {log}; {until(tmp_path / 'one')}; touch made")]
    tasks += [shell("reads", f"echo reads >> {log}; {until(tmp_path / 'two')}; {talk}", "writes")]
    execution = start(repo, [*tasks, shell("last", "cp made copy", "reads")], "--distributed")

    def set_read_only(value):
        team.postgres.query("postgres", f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        team.postgres.query("postgres", "SELECT pg_reload_conf()")

    lines(log, 1)
    origin.rename(tmp_path / "away")
    set_read_only("on")
    try:
        (tmp_path / "one").touch()
        eventually(lambda: "refuses: cannot execute INSERT" in (first.home / "logs/daemon.log").read_text())
    finally:
        set_read_only("off")
    with team.owner.http() as http:
        eventually(lambda: "waits for the remote" in http.get(f"/api/execution-events/{execution}").text)
    (tmp_path / "away").rename(origin)

    lines(log, 2)
    repo.ok("down")
    (tmp_path / "two").touch()
    eventually(lambda: team.postgres.query(team.database, "SELECT count(*) > 110 FROM reports")[0][0], 90)
    (tmp_path / "enough").touch()
    eventually(lambda: 'task "reads" has passed' in first.said())
    first.stop()
    team.add("second").ready()
    assert files(repo, wait(repo, execution)) == {"made": "", "copy": ""} and lines(log) == ["writes", "reads"]


def test_the_task_of_a_worker_whose_disk_fills_moves(own_team, tmp_path):
    team, repo = own_team, own_team.project(tmp_path)
    with mounted(tmp_path / "cramped", "-t", "tmpfs", "-o", "size=20m", "none") as disk:
        cramped = team.add("cramped").ready()
        (tmp_path / "roomy.go").touch()
        execution = start(repo, [gated("t", tmp_path)], "--distributed")
        lines(tmp_path / "log", 1)
        team.add("roomy").ready()
        cramped.at(disk).sh("cat /dev/zero > filling", check=False)
        (tmp_path / "cramped.go").touch()
        assert files(repo, wait(repo, execution)) == {"t": "roomy"}
        (disk / "filling").unlink()
        team.reaches(cramped="active")
        team.hosts.pop("cramped").close()


def test_a_task_that_kills_a_worker_which_is_restarted_at_once_fails_in_the_end(own_team, tmp_path):
    repo, worker = own_team.project(tmp_path), own_team.add("only").ready()
    execution = start(repo, [gated("t", tmp_path) | {"maxRetries": 1}], "--distributed")
    for times in range(1, 6):
        lines(tmp_path / "log", times)
        worker.stop(signal.SIGKILL)
        worker.start().ready()
    (tmp_path / "only.go").touch()
    assert "5 workers were lost" in str(task(wait(repo, execution), "t")["error"])
