import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.skipif(torch.version.cuda is not None, reason="the stand-in needs a CPU build")
def test_the_cuda_tests_pass_on_the_stand_in():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "fake_cuda", "tests/cuda"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
