"""The script ``with-env``, with stand-ins for Python and pip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs bash")

PYTHON = """#!/bin/sh
case "$1 $2" in
  --version*) echo "Python {version}" ;;
  -c*) [ {version} != 3.10 ] ;;
  "-m venv") mkdir -p "$3/bin"; touch "$3/pyvenv.cfg"; cp -n "$0" "$3/bin/python"; cp -n "$0" "$3/bin/pip" ;;
  "-m pip") case "$*" in *" -q "*) ;; *) echo "Downloading torch" ;; esac; [ {version} != 3.10 ] ;;
esac
"""


@pytest.fixture
def with_env(tmp_path):
    for name in ("with-env", "setup.cfg", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    for version in ("3.10", "3.13"):
        (tmp_path / version).write_text(PYTHON.format(version=version))
        (tmp_path / version).chmod(0o755)

    def call(python):
        command, environment = (
            [tmp_path / "with-env", "python", "--version"],
            {"PYTHON": str(tmp_path / python)},
        )
        return subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, check=False
        )

    return call


@pytest.mark.parametrize(("python", "found"), [("3.10", "Python 3.10"), ("absent", "not installed")])
def test_too_old_a_python_is_named_before_anything_is_made(with_env, tmp_path, python, found):
    result = with_env(python)
    assert result.returncode == 2
    assert "3.11 or later" in result.stderr
    assert found in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_an_environment_of_too_old_a_python_is_replaced_and_progress_is_shown(with_env, tmp_path):
    subprocess.run([tmp_path / "3.10", "-m", "venv", tmp_path / ".venv"], check=True)
    first, second = with_env("3.13"), with_env("3.10")
    assert first.stdout == second.stdout == "Python 3.13\n"
    assert "Downloading torch" in first.stderr
    assert not second.stderr
