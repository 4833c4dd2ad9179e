import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minionry.workflows import reading
from minionry.workflows.deliverables import file_name
from minionry.workflows.format import Task, json_schema
from tests.support.model_server import ModelServer, Say
from tests.support.team import with_settings
from tests.workflows.support import files, saved, shell

ONE = {"name": "One", "tasks": [{"id": "a", "title": "A", "position": {"x": 1.5}}], "viewport": [1, None, "ü"]}


@pytest.fixture
def call(repo, http):
    def post(action, **body):
        return http.post(f"/api/workflows/{action}", json={"project": str(repo.path), **body})

    post.load = lambda file: http.get("/api/workflows/load", params={"project": repo.path, "file": file})
    post.listed = lambda: [each["file"] for each in http.get("/api/workflows", params={"project": repo.path}).json()]
    return post


def test_files_are_saved_copied_renamed_and_deleted_with_their_unknown_fields(repo, call):
    assert call("save", file="team/one", workflow=ONE).json()["file"] == ".minionry/workflows/team/one.json"
    assert call("duplicate", file="team/one.json").json()["file"] == ".minionry/workflows/team/one-copy.json"
    assert call("rename", file="team/one-copy", to="team/one").status_code == 409
    assert call("rename", file="team/one-copy", to="deep/er/two").json()["workflow"] == ONE
    with open(call("delete", file="team/one").json()["path"]) as copy:
        assert json.load(copy) == ONE
    repo.write({".mimir/workflows/theirs.json": "{broken"})
    assert call.listed() == [".mimir/workflows/theirs.json", ".minionry/workflows/deep/er/two.json"]
    broken = call.load(".mimir/workflows/theirs.json").json()
    assert broken["text"] == "{broken" and "line 1, column 2" in broken["problems"][0]["message"]
    assert call.load("team/one").status_code == 404 and "1 problem" in repo.ok("workflow", "list").stdout


def test_a_save_notices_a_change_made_in_between(repo, call):
    version = call("save", file="one", workflow=ONE).json()["version"]
    assert call("save", file="one", workflow=ONE).status_code == 409
    repo.write({".minionry/workflows/one.json": json.dumps(ONE | {"name": "Edited"})})
    (path := repo / ".minionry/workflows/one.json").chmod(0o640)
    assert "has changed" in call("save", file="one", workflow=ONE, version=version).json()["error"]
    assert call("delete", file="one", version=version).status_code == 409
    loaded = call.load("one").json()
    assert loaded["name"] == "Edited"
    with ThreadPoolExecutor(8) as threads:
        drafts = ({"tasks": [], "name": str(n)} for n in range(8))
        replies = list(
            threads.map(lambda each: call("save", file="one", workflow=each, version=loaded["version"]), drafts)
        )
    [winner] = [reply.json() for reply in replies if reply.status_code == 200]
    assert winner["problems"] and json.loads(path.read_text()) == winner["workflow"]
    assert path.stat().st_mode & 0o777 == 0o640 and list(path.parent.iterdir()) == [path]


def test_no_name_leads_out_of_the_workflows_folder(repo, call, tmp_path):
    (repo / ".minionry/workflows").mkdir(parents=True)
    (repo / ".minionry/workflows/out").symlink_to(tmp_path)
    for name in ("../config", "/tmp/x", "a/../../x", "", "a\0b", "x" * 300, "out/x", ".minionry/workflows/../x"):
        assert call("save", file=name, workflow=ONE).status_code in (400, 403), name
    assert call.listed() == [] and not (tmp_path / "x.json").exists()


def test_validation_reports_every_problem_together(repo, call):
    tasks = [
        {"id": "build", "title": "B", "dependencies": ["ship"], "maxRetries": "many"},
        {"id": "test", "title": "T", "dependencies": ["build"], "dependsOn": []},
        {"id": "ship", "title": "S", "dependencies": ["test", "biuld"]},
        {"id": "twice", "title": "1"},
        {"id": "twice"},
        {"title": "No id"},
    ]
    found = call("validate", workflow={"tasks": tasks}).json()
    places = [("build", "maxRetries"), ("#6", "id"), ("twice", "id"), ("ship", "dependencies"), ("twice", "prompt")]
    assert [(each["task"], each["field"]) for each in found["problems"]] == [*places, ("build", "dependencies")]
    error = repo.fails("workflow", "validate", saved(repo, tasks))
    assert 'did you mean "build"?' in error and "build -> ship -> test -> build" in error and '"dependsOn"' in error
    [note] = call("validate", tasks=[shell("a", "true", agent=" Shell ")]).json()["notes"]
    assert 'no agent "Shell"' in note and "stand-in" in note
    assert "has 6 problems" in repo.fails("workflow", "run", saved(repo, tasks))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{\r\n"tasks": [\r\n {"id": 1,}]}', "line 3, column "),
        ("", "not valid JSON"),
        ("[]", "must be an object"),
        ('{"tasks": [{"id": "a", "id": "b", "title": "t"}]}', "given twice"),
        ('{"tasks": [{"id": "a", "title": "\\ud800"}]}', "surrogate"),
        ("[" * 100_000, "nested more than"),
        (json.dumps({"tasks": [{}] * 10_001}), "the limit is 10,000"),
        (" " * 10_000_001, "larger than 10 MB"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_says_why(text, problem):
    assert problem in reading.read_bytes(text.encode()).problems[0].message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_with_numbers_as_strings_and_odd_ids_runs(repo, encoding):
    ids = [7, "a/../b", "-x.lock", "~^: *?", "..", "é" * 500, "CASE", "case"]
    tasks = [shell(name, f"echo {n} > {n}\r\ntrue", parallelGroup="1", maxRetries=" 1 ") for n, name in enumerate(ids)]
    tasks.append(shell("last", 'ls -A "$MINIONRY_INPUTS" | wc -l > last', "7", *ids[1:6], timeout="30.5"))
    repo.write({"flow.json": json.dumps({"tasks": tasks}, indent=2).replace("\n", "\r\n").encode(encoding)})
    assert files(repo, repo.json("workflow", "run", "flow.json")) == {str(n): str(n) for n in range(8)} | {"last": "6"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab1. \0", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "role", "script"]), inner),
    max_leaves=3,
)
FIELDS = st.sampled_from([field.alias for field in Task.model_fields.values()])


@given(st.lists(st.dictionaries(FIELDS, JSON, max_size=3), min_size=1, max_size=3), JSON)
def test_any_document_is_either_a_workflow_that_can_run_or_has_problems(changes, lambdas):
    tasks = [{"id": n, "title": "t"} | each for n, each in enumerate(changes)]
    read = reading.read({"tasks": tasks, "lambdas": lambdas})
    assert bool(read.problems) != bool(read.workflow)
    assert not read.workflow or len(reading.graph_of(read.workflow).order()) == len(tasks)


@given(st.lists(st.text("./%2EF\n", min_size=1, max_size=4) | st.text(min_size=1), min_size=2, unique=True))
def test_every_id_has_a_file_name_of_its_own(ids):
    names = set(map(file_name, ids))
    assert len(names) == len(ids) and not names & {".", ".."} and not set("".join(names)) & {"/", "\0"}


def test_the_templates_are_valid_and_fit_the_schema(repo, http):
    validator = jsonschema.Draft202012Validator(repo.json("workflow", "schema"))
    templates = http.get("/api/workflows/templates").json()
    assert [each["id"] for each in templates] == ["bug-fix", "feature", "review"]
    for each in templates:
        validator.validate(each["workflow"])
        repo.ok("workflow", "new", each["id"], "--template", each["id"])
        assert repo.json("workflow", "validate", each["id"])["tasks"] == [t["id"] for t in each["workflow"]["tasks"]]
    lenient = {"id": 1, "title": "t", "maxRetries": "2", "parallelGroup": None, "verificationCriteria": "", "extra": 1}
    assert validator.is_valid({"tasks": [lenient]}) and not validator.is_valid({"tasks": [{"id": "a"}]})


def test_a_plan_is_corrected_until_it_is_valid_and_shown_but_never_run(user, own_repo, tmp_path):
    good = {"name": "Ship it", "tasks": [shell("a", f"touch {tmp_path}/ran", check="make \x1b[2Jtest")]}

    class Planner(ModelServer):
        def respond(self, request):
            self.requests.append(request)
            plan = good if "there is no task" in request.text else {"tasks": [shell("a", "x", "missing")]}
            return Say("no" if "impossible" in request.text else f"```json\n{json.dumps(plan)}\n```").answer(request)

    with Planner() as model:
        user.configure(f'default_agent = "l"\n[agents.l]\nmodel = "openai:scripted"\nbase_url = "{model.url}/v1"\n')
        shown = own_repo.ok("workflow", "plan", "ship the app").stdout
        assert len(model.requests) == 2 and "src/app.py" in model.requests[0].text and not model.requests[0].tools
        assert own_repo.json("workflow", "plan", "again")["file"] == ".minionry/workflows/ship-it-2.json"
        assert "no valid workflow in 3 tries" in own_repo.fails("workflow", "plan", "impossible")
        with user.http() as http:
            assert http.post("/api/generate-plan", json={"prompt": "ship"}).json()["tasks"] == good["tasks"]
    assert f"touch {tmp_path}/ran" in shown and "make \\x1b[2Jtest" in shown
    assert json.loads((own_repo / ".minionry/workflows/ship-it.json").read_text()) == good
    assert not (tmp_path / "ran").exists() and own_repo.json("workflow", "history") == []


def test_planning_is_refused_once_the_budget_is_spent(user, own_repo):
    with_settings(user, "[project_budget]\ntokens = 100")
    for _ in ("between two tries", "before the first"):
        assert "raise project_budget" in own_repo.fails("workflow", "plan", "ship the app")
    assert own_repo.json("minion", "list") == []


def test_the_published_schema_is_todays():
    published = Path(__file__).parents[2] / "docs/workflow.schema.json"
    assert json.loads(published.read_text()) == json_schema(), "minionry workflow schema > docs/workflow.schema.json"
