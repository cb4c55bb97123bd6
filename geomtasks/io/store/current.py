"""Which of the match job's results count in a version: those of present images, and of selected pairs."""

import numpy as np

from geomtasks.io.store.log import Version
from geomtasks.io.store.match_tables import FEATURES, IMAGES, PAIRS, SELECTION, VERDICTS, features_checksum
from geomtasks.io.store.rows import Rows


def processed_images(version: Version, *columns: str) -> Rows:
    """The present images' rows of FEATURES, with their `name`, sorted by id. Skipped images are among them."""
    listed = version.read(IMAGES, "name", "id", "present")
    features = version.read(FEATURES, *(("skipped", "keypoints", *columns) if columns else ()))
    listed = listed.take(listed["present"] & features.has(listed["id"]))
    listed = listed.take(np.argsort(listed["id"]))
    return features.take(features.positions(listed["id"])).assign(name=listed["name"])


def decoded_images(version: Version, *columns: str) -> Rows:
    """`processed_images` without the skipped ones."""
    images = processed_images(version, *columns)
    return images.take(images["skipped"] == "")


def selected_pairs(version: Version, images: Rows) -> Rows:
    """The rows of SELECTION that join two of `images`."""
    selection = version.read(SELECTION)
    return selection.take((selection["round"] > 0) & images.has(selection["image0"]) & images.has(selection["image1"]))


def tried_pairs(version: Version, images: Rows, selected: Rows, *columns: str) -> Rows:
    """The rows of PAIRS for those of the `selected` pairs that have a result for the features of `images`."""
    results = version.read(PAIRS, *(("features", *columns) if columns else ()))
    results = results.take(selected.has(results["key"]))
    ends = selected.take(selected.positions(results["key"])).select(["image0", "image1"]).columns
    checksums = (images["keypoints"][images.positions(ids), 2] for ids in ends.values())
    return results.assign(**ends).take(results["features"] == features_checksum(*checksums))


def contradicted_keys(version: Version) -> np.ndarray:
    verdicts = version.read(VERDICTS)
    return verdicts["key"][verdicts["contradicted"]]


def judged_pairs(version: Version, images: Rows, selected: Rows, *columns: str) -> Rows:
    """`tried_pairs`, with the columns `contradicted` and `verified`, which never both hold."""
    pairs = tried_pairs(version, images, selected, *(("kind", *columns) if columns else ()))
    contradicted = (pairs["kind"] > 0) & np.isin(pairs["key"], contradicted_keys(version))
    return pairs.assign(contradicted=contradicted, verified=(pairs["kind"] > 0) & ~contradicted)
