"""Finding each new image's likely partners by what it shows."""

from functools import lru_cache, partial

import numpy as np

from geomtasks.io.store.current import decoded_images
from geomtasks.io.store.log import Version
from geomtasks.io.store.match_tables import RANKED, SELECTION, SIGNATURE, descriptor_field, selection_rows
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun
from geomtasks.jobs.run import Changes

SHORTLIST = 50
"""Images that are compared closely with each, at least."""
HELD_IMAGES = 2048
"""Most images whose coarse descriptors a task holds at a time: 64 MB."""


def rank_work(run: MatchRun, queries: np.ndarray, partners: int, round: int) -> Work[Changes]:
    """Select `partners` pairs for each of `queries`, which are positions among the decoded images."""
    run.writer.commit(snapshot=True)  # Each task is sent the version, which is small when it has no tail.
    version, kind, length = run.version, run.settings.features, max(SHORTLIST, 2 * partners)

    def shortlist(span: slice) -> partial[np.ndarray]:
        return partial(_shortlist, version, queries[span], length)

    def choose(span: slice) -> partial[Changes]:
        return partial(_choose, version, kind, queries[span], partners, round)

    return Work(
        "retrieve",
        "images",
        len(queries),
        lambda span: partial(_on_cpu, shortlist(span), choose(span)),
        seconds_each=0.01,
        gpu_task=shortlist,
        after_gpu=choose,
    )


def _on_cpu(shortlist: partial[np.ndarray], choose: partial[Changes]) -> Changes:
    return choose(shortlist("cpu"))


def _shortlist(version: Version, queries: np.ndarray, length: int, device: str) -> np.ndarray:
    from geomtasks.features.retrieval import shortlist

    signatures = _signatures(version)
    return shortlist(signatures[queries], signatures, length + 1, device)


def _choose(
    version: Version, kind: str, queries: np.ndarray, partners: int, round: int, shortlists: np.ndarray
) -> Changes:
    from geomtasks.features.retrieval import overlaps

    images, pairs = _images(version), []
    step = len(queries) if len(images) <= HELD_IMAGES else max(1, HELD_IMAGES // shortlists.shape[1])
    for start in range(0, len(queries), step):
        some, lists = queries[start : start + step], shortlists[start : start + step]
        needed = np.union1d(some, lists)
        coarse = dict(
            zip(needed, descriptor_field(kind, "coarse").read(version.root, images.take(needed)), strict=True)
        )
        for query, others in zip(some, lists, strict=True):
            others = others[others != query]
            counts = overlaps(coarse[query], [coarse[other] for other in others])
            pairs += [(query, other) for other in others[np.argsort(-counts, kind="stable")[:partners]]]
    return {
        SELECTION.name: selection_rows(images, np.array(pairs, np.int64).reshape(-1, 2), round),
        RANKED.name: images.take(queries).select(["key"]),
    }


@lru_cache(maxsize=1)
def _images(version: Version) -> Rows:
    return decoded_images(version, "segment", "coarse", "signature")


@lru_cache(maxsize=1)
def _signatures(version: Version) -> np.ndarray:
    return np.concatenate(SIGNATURE.read(version.root, _images(version)))
