"""The stage that decides which pairs count. The selection is committed apart from the pairs' results."""

import numpy as np

from geomtasks.io.store.current import decoded_images, selected_pairs
from geomtasks.io.store.match_tables import RANKED, SELECTION, selection_rows
from geomtasks.io.store.repair import INDEX_LOSSES
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.match import neighbours
from geomtasks.jobs.match.inputs import MatchRun, read_inputs
from geomtasks.jobs.match.retrieval import rank_work

AUTO_EXHAUSTIVE = 100
"""`auto` tries every pair of up to this many images."""
METHOD = "selection/method"
EXPANDED = "selection/expanded"
"""The record of the last round whose verified pairs have been expanded. New pairs join the round after it."""
TRIED_ALL = "selection/tried_all"
"""The record of how many pairs `auto` selected while it was exhaustive. They do not count against expansion."""
PROGRESS = (SELECTION.name, RANKED.name, EXPANDED, TRIED_ALL)
"""Everything that is cleared to select afresh."""


def select_pairs(run: MatchRun) -> None:
    """Bring the selection up to date with the images."""
    settings = run.settings
    method = [settings.pairs, settings.neighbours, run.version.records.get(INDEX_LOSSES, 0)]
    images = decoded_images(run.version, "latitude", "longitude", "camera", "time")
    if settings.pairs not in ("auto", "retrieval"):
        _replace(run, images, _fixed_pairs(run, images), method)
        return
    if run.version.records.get(METHOD, method) != method:
        run.commit(clear=PROGRESS, records={METHOD: method})

    round = run.version.records.get(EXPANDED, 0) + 1
    new = ~run.version.read(RANKED).has(images["key"])
    first_tries = -(-settings.neighbours // 2)  # The other half is left to expansion, which aims better.
    if is_small(run, images):
        pairs, new_rows = neighbours.exhaustive(images), images.take(new).select(["key"])
        run.commit(
            {**_added(run, images, pairs, round), RANKED.name: new_rows}, {METHOD: method, TRIED_ALL: len(pairs)}
        )
    elif new.any():
        pairs = np.empty((0, 2), np.int64)
        if settings.pairs == "auto":
            pairs = np.concatenate([neighbours.by_position(images, first_tries), neighbours.by_capture_time(images, 1)])
        run.commit(_added(run, images, pairs[new[pairs].any(axis=1)], round), {METHOD: method})
        run.compute(rank_work(run, np.flatnonzero(new), first_tries, round))


def is_small(run: MatchRun, images: Rows) -> bool:
    """Whether the method is `auto`, and is exhaustive."""
    return run.settings.pairs == "auto" and len(images) <= AUTO_EXHAUSTIVE


def _fixed_pairs(run: MatchRun, images: Rows) -> np.ndarray:
    match run.settings.pairs:
        case "exhaustive":
            return neighbours.exhaustive(images)
        case "sequential":
            return neighbours.sequential(images, run.settings.neighbours)
        case "gps":
            return neighbours.gps(images, run.settings.neighbours)
    return neighbours.listed(images, run.once(read_inputs).listed_pairs)


def _replace(run: MatchRun, images: Rows, pairs: np.ndarray, method: list[object]) -> None:
    """Make the selection these pairs and no others, as a fresh run would."""
    wanted, selected = selection_rows(images, pairs, 1), selected_pairs(run.version, images)
    dropped = selected.take(~wanted.has(selected["key"])).assign(round=0)
    run.commit({SELECTION.name: Rows.merge([dropped, wanted.take(~selected.has(wanted["key"]))])}, {METHOD: method})


def _added(run: MatchRun, images: Rows, pairs: np.ndarray, round: int) -> dict[str, Rows]:
    wanted = selection_rows(images, pairs, round)
    return {SELECTION.name: wanted.take(~selected_pairs(run.version, images).has(wanted["key"]))}
