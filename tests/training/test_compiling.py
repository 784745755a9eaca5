"""A way to go faster never stops a run."""

import os
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

import pytest
import torch
from tiny import Popularity, shared_run, train
from torch._dynamo.backends.common import aot_autograd

import tgkg

REAL_COMPILE = torch.compile


def broken(graph, inputs):
    raise RuntimeError(
        "C++ compile error\n\nx.cpp:1:10: fatal error: Python.h: No such file or directory\n" * 9
    )


def missing(*args, **options):
    raise RuntimeError("torch.compile is not supported on this Python")


@pytest.fixture
def compiler(monkeypatch):
    """Replaces Inductor."""

    def use(backend):
        monkeypatch.setattr(
            torch, "compile", lambda code, dynamic, **_: REAL_COMPILE(code, dynamic=dynamic, backend=backend)
        )

    monkeypatch.setenv("CXX", sys.executable)  # any program that exists
    torch.compiler.reset()
    yield use
    torch.compiler.reset()


def assert_went_on_eagerly(name, notices, cause, **options):
    run = train(name, **{"compile": "always"} | options)
    (notice,) = notices()
    assert "compiling failed" in notice
    assert cause in notice
    assert "\n" not in notice
    assert not run.record["compiled"]
    torch.testing.assert_close(run.model.state_dict(), shared_run(name).model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["ttemp", "rpc", "dage"])
def test_a_failed_compile_gives_one_notice_and_the_eager_result(name, compiler, notices, monkeypatch):
    compiler(broken)
    monkeypatch.setattr(tgkg.models.model_class(name), "epoch_work", lambda *_: 1e20)
    assert_went_on_eagerly(name, notices, "Python.h", compile="auto")


@pytest.mark.filterwarnings("ignore:Your compiler for AOTAutograd")
def test_so_does_a_backward_pass_that_fails_after_the_statistics_have_moved(compiler, notices):
    compiler(
        aot_autograd(
            fw_compiler=lambda graph, _: graph, bw_compiler=lambda graph, _: lambda *_: broken(graph, ())
        )
    )
    assert_went_on_eagerly("regcn", notices, "Python.h")


def test_so_does_a_missing_compiler(monkeypatch, notices):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert_went_on_eagerly("ttemp", notices, "no-such-compiler is not installed")


def test_so_does_a_torch_that_cannot_compile(monkeypatch, notices):
    monkeypatch.setattr(torch, "compile", missing)
    assert_went_on_eagerly("ttemp", notices, "not supported")


def test_a_model_with_nothing_to_compile_needs_no_compiler(monkeypatch, notices):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not train(Popularity, compile="always").record["compiled"]
    assert not notices()


def test_a_models_own_error_is_not_blamed_on_the_compiler(compiler, notices, monkeypatch):
    compiler("eager")
    monkeypatch.setattr("tgkg.models.embedding.ttemp.TTemp.query", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train("ttemp", compile="always")
    assert not notices()


def test_the_compilers_idle_advice_is_not_shown_and_no_filter_is_left(compiler, recwarn):
    def advising(graph, inputs):
        warnings.warn("TensorFloat32 tensor cores for float32 matrix multiplication available", stacklevel=1)
        warnings.warn("Something that matters", stacklevel=1)
        return graph

    compiler(advising)
    assert train("terdy", compile="always").record["compiled"]
    messages = " ".join(str(warning.message) for warning in recwarn)
    assert "matters" in messages
    assert "TensorFloat32" not in messages
    assert not [entry for entry in warnings.filters if "Torchinductor" in str(entry[1])]


@pytest.mark.skipif(sys.platform != "linux", reason="hides the headers from g++")
def test_the_command_trains_without_pythons_headers(tmp_path):
    wrapper, headers = tmp_path / "g++", sysconfig.get_path("include")
    arguments = f"[word for word in ['g++', *sys.argv[1:]] if {headers!r} not in word]"
    wrapper.write_text(f"#!{sys.executable}\nimport os, sys\nos.execvp('g++', {arguments})")
    wrapper.chmod(0o755)
    table = tmp_path / "events.csv"
    tgkg.io.to_pandas(tgkg.datasets.generate()).iloc[:, :4].to_csv(table, index=False)
    environment = {"CXX": str(wrapper), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    environment["TORCHINDUCTOR_VEC_ISA_OK"] = "1"  # saves a trial compile for each instruction set
    environment["PYTHONPATH"] = str(Path(tgkg.__file__).parents[1])
    command = [sys.executable, "-m", "tgkg", "train", table, "--model=tcomplex", "--epochs=1", "--device=cpu"]
    command += ["--set=compile=always", "--set=dim=4", "--out", tmp_path / "run"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    assert result.stderr.count("compiling failed") == 1
    assert len(result.stderr.splitlines()) < 11
