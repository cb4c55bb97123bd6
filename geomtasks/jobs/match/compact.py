"""The stage that drops the results of images that have been replaced, so that their space can be given back."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store.match_tables import FEATURES, IMAGES, PAIR_FIELDS, PAIRS, RANKED, SELECTION, feature_fields
from geomtasks.io.store.ragged import Field, write_items
from geomtasks.io.store.rows import Rows, Table
from geomtasks.io.store.segments import Segment
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun
from geomtasks.jobs.run import Changes

REPLACED_SHARE = 0.05
"""Compacting rewrites the index, so it waits until this share of the stored images has been replaced."""


def compact_store(run: MatchRun) -> None:
    """Forget replaced images, and rewrite the segments that are mostly theirs. A removed image is kept, hidden."""
    live, stored = run.version.read(IMAGES, "id")["id"], run.version.read(FEATURES, "segment")
    if np.sum(~np.isin(stored["key"], live)) <= REPLACED_SHARE * len(stored):
        return
    fields = {FEATURES.name: feature_fields(run.settings.features), PAIRS.name: PAIR_FIELDS}
    kept, thinned = {}, []
    for table in (FEATURES, RANKED, PAIRS, SELECTION):
        rows = run.version.read(table)
        ends = ("image0", "image1") if "image0" in table.columns else ("key",)
        alive = np.all([np.isin(rows[end], live) for end in ends], axis=0)
        kept[table.name] = rows = rows.take(alive)
        if table.name in fields:
            lost = np.isin(rows["segment"], run.version.read(table, "segment")["segment"][~alive])
            order = np.flatnonzero(lost)[np.argsort(rows["segment"][lost], kind="stable")]
            groups = np.split(order, np.flatnonzero(np.diff(rows["segment"][order])) + 1)
            thinned += [(table, fields[table.name], rows.take(group)) for group in groups if len(group)]
    run.commit(kept, clear=kept)
    run.compute(
        Work("compact", "segments", len(thinned), lambda span: partial(_rewrite, run.root, *thinned[span.start]), 1, 1)
    )


def _rewrite(root: Location, table: Table, fields: Sequence[Field], rows: Rows) -> Changes:
    """Copy the live rows of one segment to a new one, if they are at most half of it."""
    if 2 * len(rows) > len(Segment(root, table.name, int(rows["segment"][0])).attributes["keys"]):
        return {}
    arrays = {field.name: field.read(root, rows) for field in fields}
    items = [row | {name: values[k] for name, values in arrays.items()} for k, row in enumerate(rows.dicts())]
    return {table.name: write_items(root, table, fields, items)}
