"""Brings what earlier releases stored into today's form."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tgkg.models.catalogue import MODELS
from tgkg.models.registry import model_class


def upgraded_job(saved: Mapping[str, Any], today: Mapping[str, Any]) -> dict[str, Any]:
    """A ``saved`` job with all that the job given ``today`` has.

    A setting that it lacks has its default. If it lacks ``device_defaults``, it left those settings at 0,
    and each device that it ran on chose them anew for a tuned run. Today's device then does so once more.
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
    return {**saved, "settings": settings | by_device, "device_defaults": by_device}
