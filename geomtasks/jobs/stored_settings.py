"""Reconciling a run's settings with those that its store remembers."""

from collections.abc import Mapping
from typing import Any

from geomtasks.errors import InputError
from geomtasks.settings.base import JobSettings, flag


def reconcile[S: JobSettings](given: S, remembered: Mapping[str, Any]) -> tuple[S, set[str]]:
    """The settings with each omitted one taken from the store, and the stages whose results they outdate.

    Raises InputError for a changed setting that shapes results, unless `recompute` is set.
    """
    stored = given.stored()
    remembered = {name: value for name, value in remembered.items() if name in stored}
    explicit = given.model_dump(exclude_unset=True)
    changed = {name for name, value in explicit.items() if remembered.get(name, value) != value}
    kept = {name: value for name, value in remembered.items() if changed.isdisjoint(stored[name].follows)}
    settings = type(given).parse(**{**kept, **explicit})
    values, outdated = to_record(settings), set()
    for name, old in kept.items():
        if (stage := stored[name].stage) and values[name] != old:
            if not settings.recompute:
                rename = "give another --name, " if "name" in type(given).model_fields else ""
                raise InputError(
                    f"{flag(name)} is {values[name]}, but the stored {stage} used {old}: leave it out, "
                    f"{rename}or add --recompute to redo the {stage}"
                )
            outdated.add(stage)
    return settings, outdated


def to_record[S: JobSettings](settings: S) -> dict[str, Any]:
    """What the store remembers of these settings."""
    return settings.model_dump(mode="json", include=set(settings.stored()))
