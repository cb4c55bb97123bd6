"""The stage that sets aside the pairs that third images contradict. Their results stay as they are."""

import hashlib
from functools import partial

import numpy as np

from geomtasks.io.store.current import contradicted_keys, decoded_images, selected_pairs, tried_pairs
from geomtasks.io.store.match_tables import VERDICTS
from geomtasks.io.store.repair import INDEX_LOSSES
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun

JUDGED = "verdicts/of"
"""The record of a hash of the pairs that the verdicts follow from."""


def judge_pairs(run: MatchRun) -> None:
    """Derive the verdicts afresh if any verified pair has changed, so that they never depend on earlier runs."""
    images = decoded_images(run.version, "skipped")
    pairs = tried_pairs(run.version, images, selected_pairs(run.version, images), "kind", "inliers", "rotation")
    pairs = pairs.take((pairs["kind"] > 0) & run.settings.triangles)
    evidence = hashlib.sha256(b"".join(pairs[column].tobytes() for column in ("key", "inliers", "rotation")))
    judged = [evidence.hexdigest(), run.version.records.get(INDEX_LOSSES, 0)]
    if run.version.records.get(JUDGED) == judged:
        return

    ends = np.column_stack([images.positions(pairs[end]) for end in ("image0", "image1")]).astype(np.int32)
    task = partial(_contradicted, ends, pairs["rotation"], pairs["inliers"][:, 1].astype(np.int32))
    work = Work("judge", "pairs", int(len(pairs) > 2), lambda _: task, seconds_each=1, weight=len(pairs))
    found = np.concatenate([pairs["key"][:0], *(pairs["key"][bad] for done in run.fan_out(work) for _, bad in done)])
    changed = np.setxor1d(found, contradicted_keys(run.version))
    run.commit({VERDICTS.name: Rows({"key": changed, "contradicted": np.isin(changed, found)})}, {JUDGED: judged})


def _contradicted(ends: np.ndarray, rotations: np.ndarray, inliers: np.ndarray) -> np.ndarray:
    from geomtasks.features.triangles import contradicted

    return contradicted(ends, rotations.reshape(-1, 3, 3), inliers)
