"""The match job's stages, in order."""

from functools import partial

from geomtasks.io.store.match_status import match_status, match_text
from geomtasks.io.store.match_tables import FEATURES, PAIRS
from geomtasks.jobs.job import Job
from geomtasks.jobs.match.compact import compact_store
from geomtasks.jobs.match.expansion import expand_pairs
from geomtasks.jobs.match.extract import extract_features
from geomtasks.jobs.match.inputs import list_collection, listing_update
from geomtasks.jobs.match.pairs import match_pairs
from geomtasks.jobs.match.pending import pending_work
from geomtasks.jobs.match.selection import PROGRESS, select_pairs
from geomtasks.jobs.match.verdicts import judge_pairs
from geomtasks.settings.match import MatchSettings

_PAIR_RESULTS = (PAIRS.name, *PROGRESS)


def warm_up(features: str) -> None:
    """Compile every kernel of the job, or load it from numba's cache."""
    from geomtasks.features import extraction, matching, triangles, two_view

    extraction.warm_up(features)
    matching.warm_up(features)
    two_view.warm_up()
    triangles.warm_up()


run_match = Job(
    "match",
    MatchSettings,
    stages=(list_collection, extract_features, select_pairs, match_pairs, expand_pairs, judge_pairs, compact_store),
    summarise=lambda run: match_status(run.version),
    describe=match_text,
    pending=pending_work,
    check=listing_update,
    results={"features": (FEATURES.name, *_PAIR_RESULTS), "pairs": _PAIR_RESULTS},
    warm_up=lambda settings: partial(warm_up, settings.features),
)
