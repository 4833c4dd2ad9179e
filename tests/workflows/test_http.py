"""Executions over HTTP: the stream, and deliverables."""

import io
import os
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.machine import eventually
from tests.workflows.support import events, files, frames, run, shell, start, until, wait


def execute(http, tasks, **body):
    reply = http.post("/api/execute-workflow", json={"tasks": tasks, **body}).json()
    assert reply["success"] is True
    return reply["executionId"], reply["message"]


def test_a_client_starts_an_execution_in_a_folder_and_follows_it(repo, http):
    tasks = [shell("a", "ls > here.txt", title="List", colour="blue")]
    execution, _ = execute(http, tasks, working_directory=str(repo / "src"), somethingElse=1)
    found = events(http, execution)
    names = ["init", "execution-start", "task-start", "worker-start", "worker-complete", "task-complete"]
    assert [name for name, _, _ in found] == [*names, "execution-complete"]
    data = {name: data for name, data, _ in found}
    assert data["task-start"] == {"taskId": "a", "taskTitle": "List", "progress": 1, "total": 1}
    assert data["worker-start"]["attemptNumber"] == 1 and data["task-complete"]["status"] == "success"
    summary = data["execution-complete"]
    assert [summary[key] for key in ("status", "successful", "failed", "total")] == ["completed", 1, 0, 1]
    assert summary["deliverables"][0] == {"filename": "src/here.txt", "size": 16, "mimeType": "text/plain"}
    [listed] = http.get("/api/executions", params={"project": repo.path, "workflow": True}).json()["executions"]
    assert listed["workflow"]["tasks"] == tasks and files(repo, listed) == {"src/here.txt": "app.py\nhere.txt"}
    assert http.post(f"/api/cancel-execution/{execution}").json()["status"] == "completed"


def test_with_no_directory_it_runs_in_a_scratch_folder_and_says_so(http):
    execution, message = execute(http, [shell("a", "ls -A; echo x > x.txt; yes | head -3000")])
    assert "empty scratch folder" in message and events(http, execution)[-1][1]["status"] == "completed"
    assert http.get(f"/api/execution-deliverable/{execution}/x.txt").text == "x\n"
    assert http.get(f"/api/execution-task/{execution}", params={"task": "a"}).json()["output"] == "y\n" * 3000


def test_bad_requests_are_refused_with_their_cause(repo, http):
    repo.write({"ignored/x": ""})
    good = [shell("a", "true")]
    for body, cause in [
        ({"tasks": good, "working_directory": "/nowhere"}, "does not exist"),
        ({"tasks": good, "working_directory": ""}, "is empty"),
        ({"tasks": good, "working_directory": str(repo / "ignored")}, "does not track"),
        ({"tasks": [shell("a", "true", "a")]}, "a -> a"),
        ({"tasks": good, "jobs": 0}, "jobs"),
        ({"tasks": []}, "at least one task"),
        ({}, "exactly one of"),
    ]:
        reply = http.post("/api/execute-workflow", json=body)
        assert reply.status_code == 400 and cause in reply.json()["error"]
    for route in ("execution-stream", "execution-state", "execution-deliverables"):
        assert http.get(f"/api/{route}/nonsense").status_code == 404


def test_the_stream_beats_replays_and_always_ends(repo, http, tmp_path):
    execution = start(repo, [shell("a", until(tmp_path / "go")), shell("b", "sleep 600", "a")])
    token, text = http.headers["Authorization"].split()[1], ""
    address = f"{http.base_url}/api/execution-stream/{execution}"
    with httpx.stream("GET", address, params={"access_token": token, "heartbeat": 0.1}, trust_env=False) as stream:
        for piece in stream.iter_text():
            if "worker-start" in (text := text + piece) and text.endswith(": ping\n\n"):
                break
    before = frames(text)
    (tmp_path / "go").touch()
    http.post(f"/api/cancel-execution/{execution}")
    after, whole = events(http, execution, **{"Last-Event-ID": str(before[-1][2])}), events(http, execution)
    assert before[1:] + after[1:] == whole[1:] and after[0][1]["status"] == whole[-1][1]["status"] == "cancelled"
    late = events(http, execution, **{"Last-Event-ID": str(whole[-1][2])})
    assert [name for name, _, _ in late] == ["init", "execution-complete"]
    assert token not in (repo.user.home / "logs/daemon.log").read_text()


def test_after_a_retry_the_stream_has_the_new_round(repo, http, tmp_path):
    execution = run(repo, [shell("a", f"test -e {tmp_path}/go", maxRetries=1)], expect="failed")["executionId"]
    (tmp_path / "go").touch()
    assert http.post(f"/api/retry-execution/{execution}").json()["round"] == 2
    found = events(http, execution)
    assert "task-fail" not in [name for name, _, _ in found] and found[-1][1]["status"] == "completed"


def test_200_stream_clients_miss_nothing(repo, http, tmp_path):
    execution = start(repo, [shell("gate", until(tmp_path / "go")), *(shell(n, "true", "gate") for n in range(20))])
    connected = threading.Barrier(200, (tmp_path / "go").touch, timeout=60)
    limits = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=http.base_url, headers=http.headers, limits=limits, timeout=60, trust_env=False) as many:

        def listen(_):
            with many.stream("GET", f"/api/execution-stream/{execution}") as stream:
                connected.wait()
                return frames(stream.read().decode())[1:]

        with ThreadPoolExecutor(200) as threads:
            heard = list(threads.map(listen, range(200)))
    assert len(heard[0]) == 21 * 4 + 2 and all(each == heard[0] for each in heard)


def test_deliverables_are_the_accepted_files_byte_for_byte_and_the_reports(repo, http, tmp_path):
    (tmp_path / "blob").write_bytes(blob := os.urandom(200_000))
    make = f"mkdir -p 'a b/ü' task-reports; cp {tmp_path}/blob 'a b/ü/x.bin'; echo '<script>' > page.html; rm README.md"
    make += "; echo mine > task-reports/a.md; ln -s /etc/passwd link; echo true > run; chmod +x run; echo answer"
    make += r"""; touch "$(printf 'odd\377')" """
    tasks = [shell("a", make), shell("../b", "echo x > rejected; echo why; false", maxRetries=1)]
    execution = run(repo, tasks, expect="failed")["executionId"]
    listed = http.get(f"/api/execution-deliverables/{execution}").json()["deliverables"]
    replies = {each["filename"]: http.get(each["downloadUrl"]) for each in listed}
    got = {name: reply.content for name, reply in replies.items()}
    assert b"why" in got.pop("task-reports-2/..%2Fb.md")
    assert got == {
        "a b/ü/x.bin": blob,
        "page.html": b"<script>\n",
        "link": b"/etc/passwd",
        "run": b"true\n",
        "odd%FF": b"",
        "task-reports/a.md": b"mine\n",
        "task-reports-2/a.md": b"answer\n",
    }
    assert all(reply.headers["content-disposition"].startswith("attachment") for reply in replies.values())
    archive = zipfile.ZipFile(io.BytesIO(http.get(f"/api/deliverables/{execution}/download").content))
    assert set(archive.namelist()) == set(replies) and archive.read("a b/ü/x.bin") == blob
    for name in ("..%2F..%2F..%2Ftoken", "%2Fetc%2Fpasswd", "a%20b", "%00", "x" * 5000):
        assert http.get(f"/api/execution-deliverable/{execution}/{name}").status_code == 404
    repo.ok("workflow", "deliverables", execution)
    assert (repo / "deliverables/a b/ü/x.bin").read_bytes() == blob and os.access(repo / "deliverables/run", os.X_OK)


def test_deliverables_never_go_outside_their_target_or_over_a_different_file(repo, tmp_path):
    execution = start(repo, [shell("a", f"{until(tmp_path / 'go')}; echo a > a.txt; echo b > src/b.txt")])
    assert "still running" in repo.fails("workflow", "deliverables", execution)
    (tmp_path / "go").touch()
    wait(repo, execution)
    command, target, outside = (
        ("workflow", "deliverables", execution, "--to", "out"),
        repo / "out",
        tmp_path / "outside",
    )
    repo.write({"out/src/b.txt": "mine\n", "../outside/a.txt": "theirs\n"})
    assert "src/b.txt" in repo.fails(*command) and not (target / "a.txt").exists()
    (target / "a.txt").symlink_to(outside / "a.txt")
    repo.ok(*command, "--force")
    repo.ok(*command)
    assert (target / "a.txt").read_text() == "a\n" and (outside / "a.txt").read_text() == "theirs\n"
    (target / "src").rename(target / "moved")
    (target / "src").symlink_to(outside)
    assert "is a link" in repo.fails(*command, "--force") and os.listdir(outside) == ["a.txt"]


def test_an_agent_without_its_login_pauses_the_task_and_says_so(repo, http):
    execution, _ = execute(http, [{"id": "a", "prompt": "logout"}], project=str(repo.path))
    eventually(lambda: "minionry minion resume" in http.get(f"/api/execution-events/{execution}").text)
    assert http.get(f"/api/execution-state/{execution}").json()["taskStatuses"] == {"a": "executing"}
    assert http.post(f"/api/cancel-execution/{execution}").json()["status"] == "cancelled"
