"""The graph of images and verified pairs: its groups, its strongest edges, and why an image is in no pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from geomtasks.io.store import current
from geomtasks.io.store.reader import Store

FEW_KEYPOINTS = 30


@dataclass(frozen=True)
class Graph:
    images: pd.DataFrame
    ends: np.ndarray
    """(P, 2) rows of `images`, for each verified pair."""
    inliers: np.ndarray

    @staticmethod
    def of(store: Store) -> Graph:
        images, pairs = store.images(), store.pairs()
        names = pd.Index(images["name"])
        ends = np.column_stack([names.get_indexer(pairs[column]) for column in ("image0", "image1")])
        return Graph(images, ends, pairs["inliers"].to_numpy())

    @cached_property
    def lengths(self) -> sparse.csr_array:
        """Both ways round. A pair with more inliers is shorter."""
        one_way = sparse.csr_array((self.inliers**-0.25, tuple(self.ends.T)), shape=(len(self.images),) * 2)
        return one_way + one_way.T

    @cached_property
    def group(self) -> np.ndarray:
        """Each image's connected group, numbered from the largest. An image in no pair is a group of one."""
        labels = csgraph.connected_components(self.lengths, directed=False)[1]
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group)

    @cached_property
    def degree(self) -> np.ndarray:
        return np.bincount(self.ends.ravel(), minlength=len(self.images))

    @cached_property
    def by_importance(self) -> np.ndarray:
        """The pairs in order: each image's strongest, then each one's second strongest, and so on."""
        both = pd.DataFrame({"image": self.ends.ravel(), "inliers": self.inliers.repeat(2)})
        rank = both.groupby("image")["inliers"].rank(method="first", ascending=False).to_numpy()
        return np.lexsort((-self.inliers, rank.reshape(-1, 2).min(axis=1)))


def unconnected(store: Store, graph: Graph) -> dict[str, str]:
    """The reason for each decoded image that is in no verified pair."""
    alone = graph.images[graph.degree == 0]
    if alone.empty:
        return {}
    images = current.decoded_images(store.version, "width")
    selected = current.selected_pairs(store.version, images)
    tried = current.tried_pairs(store.version, images, selected, "matches")
    selected_ends, tried_ends = (images.positions(np.append(r["image0"], r["image1"])) for r in (selected, tried))
    selected_counts, tried_counts = (np.bincount(ends, minlength=len(images)) for ends in (selected_ends, tried_ends))
    most_matches = np.zeros(len(images), int)
    np.maximum.at(most_matches, tried_ends, np.tile(tried["matches"][:, 1], 2))

    def reason(k: int, keypoints: int) -> str:
        if keypoints < FEW_KEYPOINTS:
            return f"too little detail: {keypoints} keypoint{'s' * (keypoints != 1)}"
        if selected_counts[k] > tried_counts[k]:
            return "its pairs are pending: run the match job again"
        if not tried_counts[k]:
            return "no pair was chosen for it"
        return f"no pair verified, of {tried_counts[k]:,} tried; the best had {most_matches[k]} raw matches"

    rows = pd.Index(images["name"].astype(object)).get_indexer(alone["name"])
    return {name: reason(k, count) for name, k, count in zip(alone["name"], rows, alone["keypoints"], strict=True)}
