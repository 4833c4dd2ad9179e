import json

import pytest

REFUSING = (
    '#!/bin/sh\ntest "$1" = prepared && grep -q " refs/heads/trunk" || exit 0\necho trunk is frozen >&2; exit 1\n'
)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("hooks/reference-transaction", REFUSING, "trunk is frozen"), ("refs/heads/trunk.lock", "", "trunk.lock")],
    ids=["a hook", "a lock"],
)
def test_when_the_target_cannot_move_the_checkout_stays_as_it_was_and_the_cause_is_named(repo, file, text, cause):
    repo.workspace("w").commit({"new": "work", "README.md": "changed"})
    repo.write({f".git/{file}": text})
    (repo / f".git/{file}").chmod(0o755)
    [ticket] = json.loads(repo.run("land", "w", "--json").stdout)
    assert ticket["status"] == "blocked" and cause in json.dumps(ticket)
    assert repo.git("status", "--porcelain") == ""
    (repo / f".git/{file}").unlink()
    repo.ok("land", "w")
    assert (repo / "new").read_text() == "work"
