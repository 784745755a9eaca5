import re
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from tiny import train

import tgkg
from tgkg import InputError, devices, torch_private

CPU = torch.device("cpu")


@pytest.fixture
def machine(monkeypatch):
    """Pretends that the machine has a card that works, but for the answers that are changed."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def pretend(built=True, driver_tool=True, kernel=None, **changes):
        answers = {"is_available": True, "device_count": 1, "get_device_capability": (8, 6), "init": None}
        for name, answer in (
            answers | {"get_arch_list": ["sm_75", "sm_90a", "compute_120"]} | changes
        ).items():
            fails = isinstance(answer, Exception)
            monkeypatch.setattr(
                torch.cuda, name, mock.Mock(return_value=answer, side_effect=(fails and answer) or None)
            )
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr("shutil.which", lambda name: name if driver_tool else None)
        monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=kernel))

    return pretend


def test_a_card_that_works_is_chosen_without_a_notice(machine, notices):
    machine()
    assert devices.choose_device() == torch.device("cuda", 0)
    assert devices.choose_device("cpu") == CPU
    assert not notices()
    with pytest.raises(InputError, match="torch sees 1 GPUs"):
        devices.choose_device("cuda:1")


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        ({"get_device_capability": (6, 1)}, "it is sm_61, and this torch needs sm_75 or later"),
        (
            {"is_available": False, "init": RuntimeError("The NVIDIA driver is too old.\nUpdate")},
            "driver is too old",
        ),
        ({"is_available": False, "device_count": 0, "built": False}, "built without CUDA"),
        ({"kernel": RuntimeError("CUDA error: no kernel image is available")}, "no kernel image"),
    ],
)
def test_a_card_that_cannot_be_used_gives_the_cpu_and_the_reason(machine, notices, faults, reason):
    machine(**faults)
    assert devices.choose_device() == CPU
    (notice,) = notices()
    assert reason in notice
    with pytest.raises(InputError, match=reason):
        devices.choose_device("cuda")


@pytest.mark.parametrize("hidden", [True, False])
def test_there_is_no_notice_without_a_card_or_with_a_hidden_one(machine, notices, monkeypatch, hidden):
    machine(is_available=False, device_count=0, driver_tool=hidden, init=RuntimeError("Found no driver"))
    if hidden:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.choose_device() == CPU
    assert not notices()


@pytest.mark.parametrize(
    ("name", "tuned", "native", "precision"),
    [
        ("ttemp", True, True, "bfloat16"),
        ("ttemp", False, True, "float32"),
        ("ttemp", True, False, "float32"),
        ("dage", True, True, "float32"),
        ("recurrence", True, True, "float32"),
    ],
)
def test_a_run_prints_and_records_its_device_and_precision(
    name, tuned, native, precision, monkeypatch, capsys, tmp_path
):
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: native)
    train(name, tuned=tuned, epochs=1, progress=True, out=tmp_path)
    results = tgkg.load(tmp_path, device="cpu").metrics
    assert results["device"].startswith("cpu")
    assert results["precision"] == precision
    path = "tuned" if tuned else "plain"
    assert (
        f"Training {name} on {results['device']} in {precision}, on the {path} path."
        in capsys.readouterr().err
    )


@pytest.fixture
def sampling_cpu(monkeypatch):
    """A CPU that samples the entities of the data that this returns, and stays in float32."""
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, evolved_entities=100))
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    return tgkg.datasets.generate(facts=240, entities=360, snapshots=12)


def weights_of(run):
    return run.model.state_dict()


@pytest.mark.parametrize("name", ["rpc", "regcn"])
def test_recorded_settings_fix_the_objective_on_any_device_and_path(name, sampling_cpu, monkeypatch, notices):
    sampled = train(name, data=sampling_cpu, epochs=1)
    assert "sampled softmax (30 draws" in notices()[0]
    assert sampled.record["job"]["settings"]["negatives"] == 30
    torch.testing.assert_close(
        weights_of(train(name, data=sampling_cpu, epochs=1, tuned=False)), weights_of(sampled)
    )
    whole = train(name, data=sampling_cpu, epochs=1, negatives=0)
    assert whole.record["log"][0]["loss"] != sampled.record["log"][0]["loss"]

    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, evolved_entities=devices.GPU.evolved_entities))
    assert train(name, data=sampling_cpu, epochs=0).model.settings.negatives == 0
    for run in (sampled, whole):
        again = train(name, data=sampling_cpu, **run.record["job"]["settings"])
        torch.testing.assert_close(weights_of(again), weights_of(run))


def test_a_search_names_the_default_that_the_device_chose(sampling_cpu, tmp_path, monkeypatch):
    options = {"dim": 8, "epochs": 1, "device": "cpu", "out": tmp_path}
    assert tgkg.analysis.tune(sampling_cpu, "regcn", trials=1, **options).settings["negatives"] == 30
    monkeypatch.setattr(devices, "CPU", replace(devices.CPU, evolved_entities=1000))
    assert (
        tgkg.analysis.tune(sampling_cpu, "regcn", trials=2, resume=True, **options).settings["negatives"]
        == 30
    )


def files_with(pattern):
    """The files of the package, from its root, in which a line matches."""
    root = Path(tgkg.__file__).parent
    files = (file for file in root.rglob("*.py") if re.search(pattern, file.read_text("utf-8")))
    return {file.relative_to(root).as_posix() for file in files}


def test_only_two_files_know_of_cuda_and_one_of_torchs_private_names():
    assert files_with(r'torch\.cuda|is_cuda|"cuda"|device\.type [=!]=') == {
        "devices.py",
        "training/replay.py",
    }
    assert files_with(r"torch(\.\w+)*\._[a-zA-Z]|\._version\b") == {"torch_private.py"}


def test_a_reshaped_tensor_shares_its_memory_and_passes_gradients_when_changed_in_place():
    x = torch.arange(6.0, requires_grad=True)
    doubled = 2 * x
    matrix = torch_private.reshaped(doubled, 2, 3)
    assert matrix.data_ptr() == doubled.data_ptr()
    assert not matrix._is_view()
    matrix.mul_(torch.tensor([[1.0], [3.0]])).sum().backward()
    assert x.grad.tolist() == [2, 2, 2, 6, 6, 6]


def test_writes_are_counted():
    x = torch.zeros(2)
    before = torch_private.writes_to(x)
    assert torch_private.writes_to(x.add_(1)) > before
    with torch.inference_mode():
        assert torch_private.writes_to(torch.zeros(2)) == 0


def test_a_varying_size_is_compiled_once():
    graphs = []
    double = torch.compile(
        lambda x: 2 * x, dynamic=False, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for x in (torch.ones(3), torch.ones(5)):
        torch_private.mark_varying(x, 0)
        double(x)
    assert len(graphs) == 1


def test_the_compiler_still_has_the_fusion_that_is_switched_off():
    assert torch_private.options_for_varying_sizes() == {"triton.mix_order_reduction": False}


def test_a_compiled_backward_pass_stays_in_float32():
    def product(x):
        with torch.autocast("cpu", enabled=False):
            return x @ x

    x = torch.randn(8, 8, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16), torch_private.backward_without_autocast():
        compiled = torch.compile(product, backend="aot_eager")(x)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (compiled, product(x))))
