import hashlib
import re
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from tgkg import InputError, describe, load_dataset
from tgkg.datasets import benchmarks
from tgkg.evaluation import Protocol

FILES = {f"{name}.txt": f"0\t0\t1\t{time}\n".encode() for time, name in enumerate(["train", "valid", "test"])}
HASHES = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
HASHES["test.txt"] = "git:3065024385fb9724812b5f46d82d32c10bf10893"  # from git hash-object


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A local server's folder, from which the only benchmark, Tiny, comes."""
    (folder := tmp_path / "served").mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    tiny = benchmarks.Benchmark("Tiny", "forecast", f"http://127.0.0.1:{server.server_port}/", HASHES)
    monkeypatch.setattr(benchmarks, "benchmarks", lambda: (tiny,))
    monkeypatch.setenv("TGKG_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_downloads_once(served, monkeypatch):
    pytest.importorskip("pooch")
    data = load_dataset("tiny")
    assert (data.name, data.split.tolist()) == ("Tiny", [0, 1, 2])
    for module in ("pooch", "platformdirs"):
        monkeypatch.setitem(sys.modules, module, None)
    assert load_dataset("TINY").fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("name", "message"), [("valid.txt", "hash"), ("test.txt", "hash"), ("test.txt", "404")]
)
def test_a_bad_download_is_not_kept(served, name, message):
    pytest.importorskip("pooch")
    (served / name).unlink()
    if message == "hash":
        (served / name).write_text("0\t0\t2\t9\n")
    with pytest.raises(InputError, match=message):
        load_dataset("Tiny")
    kept = {path.name for path in (served.parent / "cache/forecasting/Tiny").iterdir()}
    assert kept <= set(FILES) - {name}
    (served / name).write_bytes(FILES[name])
    assert len(load_dataset("Tiny").facts) == 3


def test_a_changed_copy_is_labelled(served, notices):
    assert load_dataset("Tiny").name == "Tiny"
    file = benchmarks.data_home() / "forecasting/Tiny/train.txt"
    file.write_bytes(file.read_bytes() * 2)
    data = load_dataset("Tiny")
    assert (data.name, data.preset_name) == ("Tiny (changed)", "Tiny")
    assert "train.txt is not the published file" in notices()[-1]
    assert Protocol().name(data).endswith("on a changed copy of Tiny")


def test_every_source_is_pinned():
    assert len(benchmarks.benchmarks()) == 11
    for benchmark in benchmarks.benchmarks():
        assert re.match(r"https://.*/[0-9a-f]{40}/", benchmark.url)
        assert set(FILES) <= set(benchmark.files)
        assert all(re.fullmatch("[0-9a-f]{64}|git:[0-9a-f]{40}", hash_) for hash_ in benchmark.files.values())


def test_names_and_tasks(served):
    with pytest.raises(InputError, match="Tiny is a benchmark for --task forecast only"):
        load_dataset("tiny", task="complete")
    with pytest.raises(InputError, match="Did you mean 'baseball'"):
        load_dataset("basebal")
    with pytest.raises(InputError, match="takes no --subject"):
        load_dataset("baseball", subject="x")
    with pytest.raises(InputError, match=r"no file absent\.csv"):
        load_dataset("absent.csv")
    with pytest.raises(InputError, match="Did you mean 'subject'"):
        load_dataset("absent.csv", subjct="x")


def test_the_default_task_is_to_forecast_if_a_benchmark_can():
    tasks = [benchmarks.find_benchmark(name, None).task for name in ("gdelt", "ICEWS05-15", "ICEWS14")]
    assert tasks == ["forecast", "forecast", "complete"]


def test_baseball():
    data = load_dataset("Baseball")
    summary = describe(data)
    assert [summary[key] for key in ("facts", "entities", "relations", "first")] == [26_654, 1812, 5, 1970]
    assert (data.name, summary["dropped"]) == ("baseball", {})
    assert "Ken Griffey (born 1969)" in data.entities.names


@pytest.mark.parametrize(
    ("name", "task", "sizes", "entities", "relations"),
    [
        ("ICEWS14", "complete", [72_826, 8941, 8963], 7128, 230),
        ("YAGO11k", "complete", [16_408, 2050, 2051], 10_623, 10),
        ("Wikidata12k", "complete", [32_497, 4062, 4062], 12_554, 24),
        ("ICEWS14s", "forecast", [74_845, 8514, 7371], 7128, 230),
        ("ICEWS18", "forecast", [373_018, 45_995, 49_545], 23_033, 256),
        ("WIKI", "forecast", [539_286, 67_538, 63_110], 12_554, 24),
    ],
)
def test_published_sizes(benchmark_data, name, task, sizes, entities, relations):
    data = benchmark_data(name, task)
    assert data.name == name
    assert (np.bincount(data.split).tolist(), data.num_entities, data.num_relations) == (
        sizes,
        entities,
        relations,
    )
