"""Brings what earlier releases stored into today's form."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from tgkg.data.changes import ChangeLog, difference
from tgkg.data.dataset import TemporalDataset
from tgkg.data.vocabulary import Vocabulary
from tgkg.models.catalogue import MODELS
from tgkg.models.registry import model_class

_SWITCHED_OFF = {"calendar": False, "peers": False, "endpoints": False}  # format 1 lacks these of Trace
_FIRST_DEFAULTS = {
    "epochs": 3,
    "optimizer": "adamw",
    "lr": 0.003,
    "weight_decay": 0.05,
    "validate_every": 1,
    "vector_dim": 128,
    "dropout": 0.3,
    "links": 256,
    "window": 64,
    "negatives": 0,
}


def switched_off_in(saved: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with which a job goes on as it began, before Trace had them."""
    return {
        name: off
        for name, off in _SWITCHED_OFF.items()
        if name in today["settings"] and name not in saved["settings"]
    }


def earlier_defaults(
    saved: Mapping[str, Any], today: Mapping[str, Any], data: TemporalDataset
) -> dict[str, Any]:
    """Format 1's defaults for Trace, where its job had them and ``today``'s has the present ones."""
    if not switched_off_in(saved, today):
        return {}
    trace = model_class("trace")
    defaults = asdict(trace.settings_class()) | trace.data_defaults(data)
    return {
        name: value
        for name, value in _FIRST_DEFAULTS.items()
        if saved["settings"].get(name) == value and today["settings"].get(name) == defaults[name]
    }


def log_of_format_1(data: TemporalDataset, known: TemporalDataset) -> ChangeLog:
    """Format 1 kept the facts after all updates, and no list. Those updates become one change."""
    change = difference(data, known)
    return ChangeLog().appended(data, change, {"source": "updates made with tgkg 0.1", **change.counts()})


def upgraded_job(saved: Mapping[str, Any], today: Mapping[str, Any], data: TemporalDataset) -> dict[str, Any]:
    """A ``saved`` job with all that the job given ``today``, for ``data``, has.

    A setting that it lacks has its default. If it lacks ``device_defaults``, it left those settings at 0,
    and each device that it ran on chose them anew for a tuned run. Today's device then does so once more.
    Such a job's hash of the data also left out the labels of ids.
    """
    defaults = asdict(model_class(saved["model"]).settings_class()) if saved["model"] in MODELS else {}
    settings = defaults | saved["settings"]
    if "device_defaults" in saved:
        return {**saved, "settings": settings}
    by_device = {
        name: value if settings.get("tuned") else 0
        for name, value in today["device_defaults"].items()
        if not settings.get(name)
    }
    unlabelled = replace(
        data, entities=Vocabulary(data.entities.keys), relations=Vocabulary(data.relations.keys)
    )
    data_hash = today["data_hash"] if saved["data_hash"] == unlabelled.fingerprint else saved["data_hash"]
    return {**saved, "data_hash": data_hash, "settings": settings | by_device, "device_defaults": by_device}
