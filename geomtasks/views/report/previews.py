"""The thumbnails and matches that the page carries: all of them for a small collection, and a sample otherwise."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from geomtasks.errors import GeomtasksError
from geomtasks.io.images import read_image
from geomtasks.io.store.pair import Pair
from geomtasks.io.store.reader import Store
from geomtasks.views.report.graph import Graph

THUMBNAILS = 200
THUMBNAIL_SIZE = 720
PAIRS = 2500
MATCHES = 100
"""The best inliers of each pair."""
THREADS = 4


def sample_images(graph: Graph) -> np.ndarray:
    """The images to show: both ends of the weakest pairs, some in no pair, and pairs spread over the collection."""
    count = len(graph.images)
    if count <= THUMBNAILS:
        return np.arange(count)
    weakest = graph.ends[np.argsort(graph.inliers, kind="stable")[: THUMBNAILS // 10]]
    alone = np.flatnonzero(graph.degree == 0)[: THUMBNAILS // 10]
    spread = graph.ends[np.linspace(0, len(graph.ends), THUMBNAILS // 2, endpoint=False).astype(int)[: len(graph.ends)]]
    spread = np.random.default_rng(0).permutation(spread)
    return np.array(list(dict.fromkeys([*weakest.ravel(), *alone, *spread.ravel()]))[:THUMBNAILS])


def sample_pairs(graph: Graph, images: np.ndarray) -> np.ndarray:
    """The pairs to show, which join two of `images`."""
    order = graph.by_importance
    return order[np.isin(graph.ends[order], images).all(axis=1)][:PAIRS]


def pair_previews(store: Store, graph: Graph, pairs: np.ndarray) -> list[dict[str, Any]]:
    names = list(map(tuple, graph.images["name"].to_numpy()[graph.ends[pairs]]))
    previews = {(pair.image0, pair.image1): _preview(pair) for pair in store.iter_pairs(names)}
    return [previews[ends] for ends in names]


def _preview(pair: Pair) -> dict[str, Any]:
    points = np.hstack([pair.xy0, pair.xy1])[:MATCHES].astype(float)
    return {
        "kind": pair.kind,
        "matches": len(pair.matches),
        **{name: None if m is None else m.ravel().tolist() for name, m in (("F", pair.F), ("H", pair.H))},
        "points": points.round(1).tolist(),
    }


def thumbnails(store: Store, graph: Graph, images: np.ndarray, budget: int) -> dict[int, str]:
    """JPEG data URLs, of `budget` characters in all. An image that has gone or changed its size has none."""

    def thumbnail(k: int) -> str | None:
        row = graph.images.iloc[k]
        try:
            picture = read_image(f"{store.source}/{row['name']}", THUMBNAIL_SIZE, colour=True)
        except GeomtasksError:
            return None
        image = Image.fromarray(picture.pixels)
        while len(url := data_url(image, "JPEG")) > budget / len(images) and min(image.size) > 16:
            image.thumbnail((0.8 * image.width, 0.8 * image.height))
        return url if picture.size == (row["width"], row["height"]) else None

    with ThreadPoolExecutor(THREADS) as pool:
        return {k: url for k, url in zip(images.tolist(), pool.map(thumbnail, images), strict=True) if url}


def data_url(image: Image.Image, format: str) -> str:
    file = io.BytesIO()
    image.save(file, format, quality=70)
    return f"data:image/{format.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
