import pytest

from minionry import sandbox
from tests.support.machine import lacking


@pytest.mark.parametrize(
    ("command", "changed", "confined"),
    [
        ("sh scripts/down.sh", "README.md", False),
        ("sh scripts/down.sh", "scripts/helper.sh", True),
        ("sh scripts/down.sh || make down", "GNUmakefile", True),
    ],
)
def test_teardown_is_confined_once_what_it_runs_was_changed(repo, tmp_path, command, changed, confined):
    if not sandbox.available(repo.user.env):
        lacking("a working sandbox")
    outside = tmp_path / "outside"
    outside.mkdir()
    repo.commit({"scripts/down.sh": f"echo ran > {outside}/ran", "scripts/helper.sh": ""})
    repo.configure(f'spares = 0\nteardown = "{command}"')
    work = repo.workspace("a")
    work.commit({changed: "# by an agent"})

    said = repo.ok("workspace", "remove", "a", "--force").stderr

    assert (outside / "ran").exists() != confined
    assert (f"in the sandbox, since {changed} was changed" in said) == confined
