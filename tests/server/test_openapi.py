import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.machine import need


@pytest.mark.timeout(600)
def test_no_made_up_request_gets_a_server_error_or_an_answer_that_the_description_lacks():
    """A sample. fuzzing.py says how to run all of it."""
    need("bwrap")
    command = [sys.executable, "-m", "tests.server.fuzzing", "--examples", "2", "--awkward", "1"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    tried, working = map(int, re.search(r"to (\d+) routes, of which (\d+)", result.stdout).groups())
    assert tried > 90 and working > 0.75 * tried, result.stdout
