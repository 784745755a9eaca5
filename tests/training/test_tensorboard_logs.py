import pytest
from tiny import train

events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")


def test_tensorboard_reads_back_the_log(tmp_path):
    log = train("tcomplex", epochs=3, validate_every=2, tensorboard=tmp_path).record["log"]
    read = events.EventAccumulator(str(tmp_path)).Reload()
    assert set(read.Tags()["scalars"]) == {"loss", "seconds", "valid_mrr"}
    for name in ("loss", "valid_mrr"):
        expected = {entry["epoch"]: entry[name] for entry in log if name in entry}
        assert {event.step: event.value for event in read.Scalars(name)} == pytest.approx(expected)
