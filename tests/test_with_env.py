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
  "-m venv") mkdir -p "$3/bin"; touch "$3/pyvenv.cfg"; cp -n "$0" "$3/bin/python"; cp -n "$0" "$3/bin/pip" ;;
  "-m pip") case "$*" in *" -q "*) ;; *) echo "Downloading torch" ;; esac ;;
esac
"""


@pytest.fixture
def with_env(tmp_path):
    for name in ("with-env", "setup.cfg", "constraints.txt", ".python-version"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    for version in ("3.13", "3.14", "3.15"):
        (tmp_path / f"python{version}").write_text(PYTHON.format(version=f"{version}.1"))
        (tmp_path / f"python{version}").chmod(0o755)

    def call(python=""):
        command = [tmp_path / "with-env", "python", "--version"]
        environment = {"PYTHON": python, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, check=False
        )

    return call


@pytest.mark.parametrize(
    ("python", "found"),
    [("python3.13", "Python 3.13.1"), ("python3.15", "Python 3.15.1"), ("absent", "not installed")],
)
def test_another_python_is_named_before_anything_is_made(with_env, tmp_path, python, found):
    result = with_env(python)
    assert result.returncode == 2
    assert "needs Python 3.14" in result.stderr
    assert found in result.stderr
    assert not (tmp_path / ".venv").exists()


def test_an_environment_of_another_python_is_replaced_and_progress_is_shown(with_env, tmp_path):
    subprocess.run([tmp_path / "python3.13", "-m", "venv", tmp_path / ".venv"], check=True)
    first, second = with_env(), with_env("python3.13")
    assert first.stdout == second.stdout == "Python 3.14.1\n"
    assert "Downloading torch" in first.stderr
    assert not second.stderr
