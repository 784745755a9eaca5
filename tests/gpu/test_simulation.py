import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="needs Linux without a GPU")
def test_the_gpu_tests_pass_on_a_simulated_gpu():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        Path(__file__).with_name("test_on_a_gpu.py"),
    ]
    result = subprocess.run(
        command, env=os.environ | {"TGKG_SIMULATE_GPU": "1"}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
