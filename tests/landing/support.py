"""Work to land, and ways of looking at what became of it."""

import json

from tests.support.machine import eventually

LINES = "".join(f"line {number}\n" for number in range(1, 31))


def edited(number, text):
    return LINES.replace(f"line {number}\n", f"{text}\n")


def work(repo, name, files):
    """A workspace with these uncommitted files."""
    folder = repo.workspace(name)
    folder.write(files)
    return folder


def hire(repo, name, *options):
    """A minion's own workspace."""
    return repo.user.at(repo.json("minion", "new", name, "--worktree", *options)["working_directory"])


def with_check(repo, text, more=""):
    repo.configure(f"spares = 0\ncheck = {json.dumps(text)}\n{more}")


def land(repo, *arguments, **options):
    result = repo.run("land", *arguments, "--json", **options)
    assert result.stdout.startswith("["), result.stderr
    tickets = json.loads(result.stdout)
    assert result.returncode == any(each["status"] != "landed" for each in tickets), result.stderr
    return tickets


def statuses(tickets):
    return {each["name"]: each["status"] for each in tickets}


def reaches(repo, name, status):
    def look():
        return [each for each in repo.json("land", "--list", name)[:1] if each["status"] == status]

    return eventually(look)[0]


def names(repo, kind):
    return [each["name"] for each in repo.json(kind, "list")]


def on_trunk(repo):
    return set(repo.git("ls-tree", "-r", "--name-only", "trunk").split("\n"))


def hook(repo, name, script):
    repo.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (repo / f".git/hooks/{name}").chmod(0o755)


def events(http, *kinds, after=0):
    found = []
    while batch := http.get("/api/events", params={"after": after}).json():
        found, after = found + batch, batch[-1]["id"]
    return [each for each in found if each["kind"] in kinds]
