"""A short soak, so that the long one keeps working."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import DEADLINE
from soak import ENGINES, SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_few_faults_do_no_harm(engine, scenario):
    soak = [sys.executable, Path(__file__).with_name("soak.py"), "--engines", engine, "--scenarios", scenario]
    done = subprocess.run(
        [*soak, "--faults=4", "--seed=1"], capture_output=True, text=True, timeout=1.9 * DEADLINE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(rf"^{engine} {scenario}: (\d+) faults", done.stdout, re.MULTILINE)[1]) >= 4
