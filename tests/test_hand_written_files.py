"""Settings, roles, .worktreeinclude and workflows, as people and Windows save them."""

import json
import os

import pytest

from minionry.config import project_config, user_config
from minionry.errors import MinionryError
from minionry.git.run import Git
from minionry.home import Home
from minionry.minions import roles
from minionry.workflows import planning, reading
from minionry.workflows.library import Library
from minionry.workspaces.includes import Includes
from tests.support.user import write

PROJECT, USER, ROLE, INCLUDE = ".minionry/config.toml", "config.toml", "role.md", ".worktreeinclude"
READERS = {
    PROJECT: project_config,
    USER: lambda folder: user_config(str(folder / USER)),
    ROLE: lambda folder: roles.load(folder / ROLE),
    INCLUDE: lambda folder: Includes(folder).find(Git(folder, {}), None, [], folder / "index"),
}
CLEAN = {
    PROJECT: 'check = "make é"\nspares = 3\n',
    USER: 'allowed_roots = [\n"/é",\n]\n',
    ROLE: "---\ntype: qc\ncapabilities: [é, b]\n---\nBe\nbrief.\n",
    INCLUDE: "# é\n./a\n",
}


def short(value):
    return getattr(value, "__name__", None) or ascii(value)[:30]


def read(folder, name, content):
    write(folder, {name: content})
    return READERS[name](folder)


def refusal(folder, name):
    with pytest.raises(MinionryError) as caught:
        READERS[name](folder)
    assert name in caught.value.message and caught.value.fault < 500
    return f"{caught.value.message}\n{caught.value.hint}"


@pytest.mark.parametrize("name", READERS)
def test_a_byte_order_mark_and_line_ends_change_nothing(tmp_path, name):
    clean = read(tmp_path, name, text := CLEAN[name])
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.rstrip(), f"\n{text}\n"):
        found = read(tmp_path, name, saved)
        assert found == clean or (name == INCLUDE and found.notes[0].startswith("line 3"))


@pytest.mark.parametrize("name", READERS)
def test_what_powershell_redirects_into_a_file_is_never_misread(tmp_path, name):
    text = CLEAN[name]
    for saved in (text.encode("utf-16"), text.encode("cp1252"), text.encode() + "a\r\n".encode("utf-16-le")):
        write(tmp_path, {name: saved})
        assert "as UTF-8" in refusal(tmp_path, name)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("make", "says"),
    [(os.mkfifo, "a pipe"), (os.mkdir, "a folder"), (lambda path: path.symlink_to("gone"), "a link to gone")],
    ids=["pipe", "folder", "link"],
)
def test_something_else_in_a_files_place_is_named(tmp_path, name, make, says):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    make(tmp_path / name)
    assert says in refusal(tmp_path, name)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_something_else_in_a_workflows_place_is_named(tmp_path, make):
    (tmp_path / ".minionry/workflows").mkdir(parents=True)
    make(tmp_path / ".minionry/workflows/flow.json")
    with pytest.raises(MinionryError, match="not a file"):
        Library(tmp_path).read("flow")


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        (PROJECT, "check = \u201cpytest\u201d", "straight quotes"),
        (PROJECT, 'spares = 1\ncheck\xa0= "x"', "no-break space"),
        (PROJECT, "```toml\nspares = 1\n```", "remove the lines of ```"),
        (PROJECT, "spares = 1,\nports = 2", "remove the comma"),
        (PROJECT, "spares = 1\nspares = 2", "given twice"),
        (PROJECT, "spares = true", "spares: cannot be true or false"),
        (PROJECT, "spares = " + "9" * 5000, "thousands of digits"),
        (PROJECT, r'worktrees_dir = "..\trees"', "/ between folders"),
        (PROJECT, r'worktrees_dir = "..\work"', "/ between folders"),
        (PROJECT, 'worktrees_dir = "C:/trees"', "/mnt/c/"),
        (PROJECT, 'worktrees_dir = "$HOME/trees"', "write ~"),
        (PROJECT, r"setup_inputs = ['db\*.sql']", "/ between folders"),
        (PROJECT, 'permissions = "ask"', "belongs in your own config.toml"),
        (PROJECT, "a" + ".a" * 100_000 + " = 1", "nested"),
        (USER, r'allowed_roots = ["C:\Users\me"]', "/ between folders"),
        (USER, 'allowed_roots = "/src"', "must be a list"),
        (USER, 'allowed_hosts = ["http://box"]', "without http://"),
        (USER, "trash_days = inf", "trash_days"),
        (USER, '[agents.a]\nenv = {A = "1",}', "remove the comma"),
        (USER, '[agents.a]\npermissions = "ask"', "above the first [table]"),
        (USER, '[agents.gpt-4.1]\nmodel = "x"', '[agents."gpt-4.1"]'),
        (ROLE, "---\ntype: qc\nType: worker\n---\nx", "type is given twice"),
        (ROLE, "---\ntype: \u201cqc\u201d\n---\nx", "straight quotes"),
        (ROLE, "\u2014\ntype: qc\n\u2014\nx", "three hyphens"),
        (ROLE, '---\ndescription: "C:\\Users"\n---\nx', "single quotes"),
        (ROLE, '---\nname: "\\ud800"\n---\nx', "surrogate"),
        (ROLE, '---\nname: "\\UFFFFFFFF"\n---\nx', "not valid"),
        (INCLUDE, ".env\n[z-a]", "line 2"),
        (INCLUDE, "a\n" * 1001, "the limit is 1,000"),
    ],
    ids=short,
)
def test_a_slip_is_an_error_that_says_what_to_change(tmp_path, name, text, says):
    write(tmp_path, {name: text})
    assert says in refusal(tmp_path, name)


def test_an_error_does_not_quote_a_line_that_may_hold_a_key(tmp_path):
    write(tmp_path, {USER: "[agents.a]\nenv = {KEY = sk-secret}"})
    assert "secret" not in refusal(tmp_path, USER)


@pytest.mark.parametrize("line", [r"config\*.json", "./.env", '".env"', " .env", ".env # keys", ".env, .npmrc"])
def test_a_pattern_that_would_silently_match_nothing_gets_a_note(tmp_path, line):
    [note] = read(tmp_path, INCLUDE, f"# see a\\b, too\n\\#a\\ b\\[1\\]\n{line}").notes
    assert note.startswith("line 3 of .worktreeinclude")


def test_a_role_whose_name_is_not_utf8_does_not_hide_the_others(tmp_path):
    try:
        write(tmp_path, {".minionry/roles/caf\udce9.md": "x"})
    except OSError:
        pytest.skip("this file system has no such names")
    listed = [json.loads(role.model_dump_json()) for role in roles.listing(Home(str(tmp_path)), tmp_path)]
    assert len(listed) == 5 and "rename it" in next(role["problem"] for role in listed if role["problem"])


@pytest.mark.parametrize(
    ("rest", "says"),
    [
        (",", "remove the comma"),
        (', "check": \u201cx\u201d', "straight quotes"),
        (", 'check': 'x'", "double quotes"),
        (r', "prompt": "C:\Users"', "a backslash as"),
        (', "prompt": "a\nb"', "a line break"),
        (" // the first\n", "no comments"),
        (', "timeout": NaN', "tasks.0.timeout holds NaN"),
        (', "dependencies": "b"', "dependencies: must be a list"),
        (f', "x": [{"[]," * 500_000}[]]', "more than 1,000,000 values"),
    ],
    ids=short,
)
def test_a_slip_in_a_workflow_is_a_problem_that_says_what_to_change(rest, says):
    [problem] = reading.read_text(f'{{"tasks": [{{"id": "a", "title": "A"{rest}}}]}}').problems
    assert says in str(problem)


def test_brackets_and_commas_in_a_text_count_for_nothing():
    prompt = '\\"[{,' * 1000 + "\\"
    assert reading.excess(json.dumps([prompt, prompt]), 1, 2) is None
    assert "2 values" in reading.excess(json.dumps([prompt] * 3), 1, 2)


def test_a_script_that_tasks_share_is_listed_once():
    tasks = [{"id": number, "title": "T", "taskType": "transformer", "lambdaId": "l"} for number in range(3)]
    workflow = reading.read({"tasks": tasks, "lambdas": [{"id": "l", "script": "code"}]}).require()
    assert [command.text for command in planning.commands_in(workflow)] == ["code"]
