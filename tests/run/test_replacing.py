"""A command replaces only what it made, and a failure leaves the last good state."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from tiny import Popularity, interrupt, train
from users import NEW, SHIPS, contents, write

import tgkg
from tgkg import InputError
from tgkg.store import RunFolder
from tgkg.training.trainer import Trainer
from tgkg.transforms.splime import Folding

OVERWRITE = "train ships.csv --model recurrence --out run --overwrite"
SMALL = "--epochs 1 --set dim=8"


def test_a_users_files_stay_whatever_their_names(user):
    user.trains()
    user.updates(NEW)
    copies = {path.name: content for path, content in contents("run").items() if "-" in path.name}
    shutil.rmtree("run")
    Path("run").mkdir()
    names = [
        "notes-0123456789abcdef.json",
        "data-0123456789abcdef.json",
        "weights-0123456789abcdef.safetensors",
    ]
    for name, content in (dict.fromkeys(names, b"mine") | copies).items():
        Path("run", name).write_bytes(content)
    theirs = contents("run")
    user.trains()
    for line in ("update run new.csv", "update run --undo", OVERWRITE, "retrain run"):
        user.runs(line)
        assert contents("run").items() >= theirs.items()


@pytest.mark.parametrize("name", ["run.json", "checkpoint.json", ".lock"])
@pytest.mark.parametrize("content", ['{"mine": 1}', "mine"])
def test_a_users_file_with_a_runs_name_is_not_replaced(user, name, content):
    write("ships.csv", *SHIPS)
    write(f"run/{name}", content, header=None)
    assert "was not made by tgkg" in user.is_refused(OVERWRITE)


def test_a_damaged_run_can_be_replaced(user):
    user.trains()
    Path("run/run.json").write_text("{")
    user.runs(OVERWRITE)
    assert user.asks("Acme")[0]["object"] == "Oslo"


def test_the_next_save_tidies_up_after_a_kill(user, monkeypatch):
    user.trains()
    before = set(Path("run").iterdir())
    user.updates(NEW)
    with monkeypatch.context() as killed:
        killed.setattr(RunFolder, "_tidy", lambda self: None)
        user.updates("Dynamo,ships to,Riga,2024-03-22")
    assert len(list(Path("run").glob("known-*"))) == 4
    user.runs("update run --undo")
    user.runs("update run --undo")
    assert set(Path("run").iterdir()) == before


def test_tidying_up_spares_the_files_of_a_manifest_that_cannot_be_read(user, monkeypatch):
    user.trains()
    with monkeypatch.context() as killed:
        killed.setattr(RunFolder, "_tidy", lambda self: None)
        user.updates(NEW)
    known = set(Path("run").glob("known-*"))
    Path("run/run.json").write_text("{")
    user.runs(OVERWRITE)
    assert set(Path("run").glob("known-*")) == known != set()


def test_overwriting_keeps_added_facts_or_counts_them(user):
    user.trains()
    stale = tgkg.load("run")
    user.updates(NEW)
    for retrained in (False, True):
        assert "1 added fact." in user.is_refused(OVERWRITE)
        with pytest.raises(InputError, match="1 added fact"):
            stale.save("run", overwrite=True)
        if not retrained:
            user.runs("retrain run")
    user.runs(OVERWRITE.replace("ships.csv", "ships.csv new.csv") + " --step 2d")
    assert user.asks("Cobalt")[0]["object"] == "Riga"


def test_overwriting_keeps_corrections_too_unless_told(user):
    user.trains()
    user.runs(f"update run --remove {write('wrong.csv', SHIPS[0])}")
    assert "1 removal" in user.is_refused(OVERWRITE)
    user.runs(f"{OVERWRITE} --discard-changes")
    assert len(tgkg.load("run").known.facts) == len(SHIPS)


def test_an_average_does_not_replace_a_member_or_an_updated_run(user):
    user.trains()
    for name in "ab":
        shutil.copytree("run", name)
    user.updates(NEW)
    assert "is an input" in user.is_refused("average a b --out ./b/../a --overwrite")
    assert "1 added fact" in user.is_refused("average a b --out run --overwrite")


@pytest.mark.parametrize("command", ["export", "report"])
def test_no_output_replaces_a_runs_file(user, command):
    write("ships.csv", *SHIPS)
    user.runs(f"train ships.csv --out run {SMALL}")
    shutil.copytree("run", "other")
    Path("soft").symlink_to("run/run.json")
    Path("hard").hardlink_to("run/run.json")
    weights = next(Path("run").glob("weights-*"))
    for out in (
        "run/run.json",
        "other/../run/run.json",
        "soft",
        "hard",
        weights,
        "run/checkpoint.json",
        "other/run.json",
    ):
        assert "another --out" in user.is_refused(f"{command} run --out {out} --overwrite")


@pytest.mark.parametrize("suffix", ["txt", "csv"])
def test_splime_does_not_replace_its_source(user, suffix):
    for number, split in enumerate(("train", "valid", "test")):
        write(f"src/{split}.{suffix}", *SHIPS[number::3])
    assert "is an input" in user.is_refused("splime src --method vanilla --out ./src/ --overwrite")
    data = tgkg.load_dataset(write("tables/train.txt", *SHIPS), task="complete")
    with pytest.raises(InputError, match="is an input"):
        Folding("vanilla").fit(data).apply(data).write("tables", overwrite=True)


def test_a_stale_run_does_not_update_another_with_the_same_weights(user):
    user.trains()
    stale = tgkg.load("run")
    user.trains(*(row.replace("Acme", "Zenit") for row in SHIPS), options="--overwrite")
    for write_to_it in (lambda: stale.update(write("new.csv", NEW)), stale.retrain):
        with pytest.raises(InputError, match="another run"):
            write_to_it()


@pytest.mark.parametrize("command", ["export", "report"])
def test_a_failed_write_leaves_the_old_file_and_no_part(user, command, monkeypatch):
    write("ships.csv", *SHIPS)
    user.runs(f"train ships.csv --out run {SMALL}")
    Path("old").write_text("good")

    def full(descriptor):
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    monkeypatch.setattr(os, "fsync", full)
    for out in ("old", "fresh"):
        assert "File too large" in user.is_refused(f"{command} run --out {out} --overwrite")
    assert not list(Path().glob(".*"))


def test_a_replaced_file_keeps_its_permissions_and_its_link(user):
    write("ships.csv", *SHIPS)
    user.runs(f"train ships.csv --out run {SMALL}")
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    user.runs("export run --out link --overwrite")
    assert Path("private").read_text().startswith("name,")
    assert Path("private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("old_checkpoint", [False, True])
def test_the_advice_to_resume_works_before_the_first_checkpoint(user, old_checkpoint, monkeypatch):
    user.trains()
    if old_checkpoint:
        with pytest.raises(KeyboardInterrupt):
            train("regcn", out="run", overwrite=True, on_epoch=interrupt)
    command = f"train ships.csv --out run --overwrite {SMALL}"
    with monkeypatch.context() as stopped:
        stopped.setattr(Trainer, "_train_epoch", lambda *_: interrupt(None))
        user.runs(command, status=130)
    assert "--resume" in user.err
    assert user.runs(f"{command} --resume --json")["model"] == "trace"


@pytest.fixture
def diverge(monkeypatch):
    def poison(entry):
        monkeypatch.setattr(Popularity, "loss", lambda self, *_: self.table.weight.sum() * float("nan"))

    return lambda out, **options: train(Popularity, epochs=5, out=out, on_epoch=poison, **options)


def test_a_diverged_run_says_so_again(diverge, tmp_path, notices):
    for resume in (False, True):
        with pytest.raises(InputError, match=r"NaN in epoch 2\. The last good weights"):
            diverge(tmp_path, resume=resume)
    assert json.loads((tmp_path / "run.json").read_text())["diverged_in"] == 2
    tgkg.load(tmp_path, model=Popularity)
    assert "diverged in epoch 2" in notices()[-1]


def test_a_diverged_run_never_replaces_a_sound_one(diverge, tmp_path):
    sound = train(Popularity, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"earlier run .* is kept"):
        diverge(tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    assert torch.equal(
        tgkg.load(tmp_path, model=Popularity, device="cpu").model.table.weight, sound.model.table.weight
    )


def test_other_labels_are_other_data(user):
    rows = [f"Q1,Acme,ships to,Oslo,{time}" for time in range(10)]
    header = "subject,name,relation,object,time"
    user.trains(*rows, header=header, options="--subject-label name")
    write("ships.csv", *(row.replace("Acme", "Zenit") for row in rows), header=header)
    resume = "train ships.csv --model recurrence --out run --subject-label name --resume"
    assert "the data differs" in user.is_refused(resume)
