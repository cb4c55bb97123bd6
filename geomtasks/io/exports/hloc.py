"""hloc's feature file, match file and pair list."""

import os
from collections import Counter
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd

from geomtasks.errors import InputError
from geomtasks.features.keypoints import ORB_BYTES
from geomtasks.io.exports.beside import beside
from geomtasks.io.exports.output import Exported, new_files, open_matched, unfinished
from geomtasks.io.exports.raster import moved_keypoints, stored_from_upright, stored_size
from geomtasks.io.location import Location
from geomtasks.io.store.log import Version
from geomtasks.io.store.pair import PairMatches
from geomtasks.io.store.reader import Store

FILES = ("features.h5", "matches.h5", "pairs.txt")
UNIT_SIFT = (np.arange(256) / 512).astype(np.float16)
"""hloc's value for each of our descriptor bytes, which gives descriptors of length 1."""
UNIT_ORB = np.array([-1 / 16, 1 / 16], np.float16)
"""Its value for each bit. The dot product of two such descriptors falls linearly with their Hamming distance."""
INLIER_SCORE = 1.0
RAW_SCORE = 0.5
MANY_PAIRS = 3000
"""From this many, a second process saves more time than it takes to start."""


def export_hloc(
    store: Store | str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False
) -> Exported:
    """Write `FILES` into the folder `out`."""
    store, images = open_matched(store)
    images, pairs = images.set_index("name"), store.pairs()
    paired = sorted({*pairs["image0"], *pairs["image1"]})
    for key, count in Counter(map(_flat, paired)).items():
        if count > 1:
            raise InputError(
                f"hloc cannot tell {' from '.join(name for name in paired if _flat(name) == key)}: rename one"
            )
    targets = [Location.parse(out) / name for name in FILES]
    with new_files(*targets, overwrite=overwrite) as (feature_path, match_path, pair_path):
        write_matches = partial(_write_matches, store.version, images["keypoints"].to_dict(), match_path)
        with beside(write_matches) if len(pairs) >= MANY_PAIRS else nullcontext(write_matches()):
            _write_features(store, images, feature_path)
        with pair_path.open("w", encoding="utf-8") as file:
            file.writelines(f"{a} {b}\n" for a, b in zip(pairs["image0"], pairs["image1"], strict=True))
    spaced = [name for name in paired if name.split() != [name]]
    warnings = [f"hloc splits pairs.txt at spaces, so it cannot read the line of {name}" for name in spaced[:1]]
    return Exported([target.url for target in targets], len(images), len(pairs), warnings + unfinished(store))


def _write_features(store: Store, images: pd.DataFrame, path: Path) -> None:
    orientations = images["orientation"].to_dict()
    with h5py.File(path, "w", libver=("v108", "v110")) as file:
        for name, features in store.iter_features():
            shape = (*features.size, orientations[name])
            upright = np.column_stack([features.xy, features.scale, features.angle])
            keypoints = moved_keypoints(stored_from_upright(*shape), upright)
            group = file.create_group(name)
            _write(group.id, b"keypoints", keypoints[:, :2])
            _write(group.id, b"scales", keypoints[:, 2])
            _write(group.id, b"oris", np.degrees(keypoints[:, 3]))
            _write(group.id, b"scores", np.ones(len(keypoints), np.float16))
            _write(group.id, b"descriptors", _unit_columns(features.descriptors))
            _write(group.id, b"image_size", np.array(stored_size(*shape)))
            group["keypoints"].attrs["uncertainty"] = features.pixel


def _unit_columns(descriptors: np.ndarray) -> np.ndarray:
    """(D, N) float16. OpenCV turns and converts bytes twice as fast as numpy, but knows no empty array."""
    if descriptors.shape[1] == ORB_BYTES:
        return UNIT_ORB.take(np.unpackbits(descriptors.T, axis=0))
    if not len(descriptors):
        return UNIT_SIFT.take(descriptors.T)
    return cv2.LUT(cv2.transpose(descriptors), UNIT_SIFT.view(np.uint16)).view(np.float16)


def _write_matches(version: Version, counts: dict[str, int], path: Path) -> None:
    dtype = np.int16 if max(counts.values()) <= 2**15 else np.int32
    with_parents = h5py.h5p.create(h5py.h5p.LINK_CREATE)
    with_parents.set_create_intermediate_group(True)
    with_parents.set_char_encoding(h5py.h5t.CSET_UTF8)
    with h5py.File(path, "w", libver=("v108", "v110")) as file:
        for pair in Store(version).iter_matches():
            if pair.kind:
                group = h5py.h5g.create(file.id, f"{_flat(pair.image0)}/{_flat(pair.image1)}".encode(), with_parents)
                partners, scores = _partners(pair, counts[pair.image0], counts[pair.image1], dtype)
                _write(group, b"matches0", partners)
                _write(group, b"matching_scores0", scores)


def _partners(pair: PairMatches, count0: int, count1: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """For each keypoint of image 0, its partner or -1, and a score. An inlier wins over a raw match."""
    partners: np.ndarray = np.full(count0, -1, dtype)
    scores = np.zeros(count0, np.float16)
    taken = np.zeros(count1, bool)
    taken[pair.inliers[:, 1]] = True
    for (i, j), score in ((pair.matches[~taken[pair.matches[:, 1]]].T, RAW_SCORE), (pair.inliers.T, INLIER_SCORE)):
        partners[i], scores[i] = j, score
    return partners, scores


def _write(group: h5py.h5g.GroupID, name: bytes, values: np.ndarray) -> None:
    """`create_dataset` through h5py's low level, which is several times as quick on such small arrays."""
    kind, space, options = _layout(values.dtype, values.shape)
    h5py.h5d.create(group, name, kind, space, options).write(space, space, np.ascontiguousarray(values), kind)


@lru_cache(maxsize=256)
def _layout(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[h5py.h5t.TypeID, h5py.h5s.SpaceID, h5py.h5p.PropDCID]:
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_obj_track_times(False)
    return h5py.h5t.py_create(dtype), h5py.h5s.create_simple(shape), options


def _flat(name: str) -> str:
    return name.replace("/", "-")
