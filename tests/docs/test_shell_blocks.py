"""The manual's shell blocks really run, each in a new repository."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.docs import pages, scenes
from tests.support.machine import need
from tests.support.model_server import ModelServer, Say
from tests.support.team import with_settings
from tests.support.user import FILES, GIT_CONFIG, User, write
from tests.terminals.support import with_terminals

HELP = "Correct the example. If it needs set-up or cannot run in a test, tests/docs/pages.py says how to mark it."
PRELUDE = r"""
latest_execution() { minionry workflow history --json | jq -r '.[0].executionId'; }
# In a terminal, press Ctrl-\ until it leaves.
attach() {
    while sleep 0.1; do printf '\034'; done | script --quiet --return --command "trap '' QUIT; minionry $*" /dev/null
}
"""


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("reader").resolve())
    with ModelServer() as model:
        model.when("", Say("Done."))
        with_settings(user)
        user.env |= {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
        user.env |= {"BROWSER": "true", "EDITOR": "true", "TERM": "xterm"}
        with with_terminals(user):
            yield user
        user.close()


def runnable(block):
    kind, _, reason = scenes.scene(block).partition(":")
    return pytest.param(block, id=str(block), marks=pytest.mark.skipif(kind == "not run", reason=f"{block}:{reason}"))


@pytest.mark.parametrize("block", [runnable(block) for block in pages.blocks(*pages.SHELLS)])
def test_a_shell_block_runs(block, reader, tmp_path):
    need("curl"), need("jq"), need("script")
    write(tmp_path, {".gitconfig": GIT_CONFIG})
    repo = reader.repository(tmp_path / "src/app", FILES | {"docs/guide.md": "# Guide\n"})
    kind, _, given = scenes.scene(block).partition(":")
    typed = re.sub(r"(?<= )ID\b", '"$(latest_execution)"', block.text)
    # With -e alone, a failure inside $(...) would go unnoticed.
    strict = "set -eE; trap 'kill $$' ERR"
    with subprocess.Popen(
        ["bash", "-c", "\n".join([strict, PRELUDE, given * (kind == "given"), "set -x", typed])],
        cwd=repo.path,
        env=reader.env | {"HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as shell:
        try:
            said, _ = shell.communicate(timeout=90)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, f"{block}\n{said[-4000:]}\n{HELP}"


def test_every_scene_has_its_block():
    assert scenes.unused(pages.SHELLS) == []
