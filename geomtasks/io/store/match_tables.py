"""The tables and arrays that the match job fills, and how features and pairs go into and out of them."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from geomtasks.features.keypoints import ORB_BYTES, SIFT_BYTES, SIGNATURE_BYTES, Features
from geomtasks.io.images import Metadata
from geomtasks.io.location import Location
from geomtasks.io.store.listing import listing_table
from geomtasks.io.store.ragged import SPAN, Field
from geomtasks.io.store.rows import TEXT, Rows, Table

SETTINGS = "settings/match"
SOURCE = "source/images"
KINDS = (None, "general", "planar")
"""A pair's `kind` column indexes this. None is a pair that was tried and not verified."""
COARSE_KEYPOINTS = 256
METADATA_COLUMNS = tuple(field.name for field in fields(Metadata))

IMAGES = listing_table("images")

FEATURES = Table(
    "features",
    {
        "skipped": TEXT,  # Why the image could not be decoded, or empty.
        "width": np.int32,
        "height": np.int32,
        "pixel": np.float64,
        **{name: TEXT if isinstance(value, str) else type(value) for name, value in asdict(Metadata()).items()},
        "segment": np.int64,
        **dict.fromkeys(("keypoints", "descriptors", "coarse", "signature"), SPAN),
    },
)
"""Keyed by an image's `id`."""

PAIRS = Table(
    "pairs",
    {
        "image0": np.int64,
        "image1": np.int64,
        "features": np.int64,
        "kind": np.uint8,
        "rotation": (np.int8, (9,)),
        "segment": np.int64,
        **dict.fromkeys(("matches", "inliers", "models"), SPAN),
    },
)
"""Every result, keyed by `pair_keys` of the images' ids. Image 0's name sorts first.

`features` joins the checksums of both images' keypoints. Features that are found again after damage may differ, on
another processor, and the result then no longer counts.
"""

SELECTION = Table("selection", {"image0": np.int64, "image1": np.int64, "round": np.int32})
"""The pairs that count, with the same keys. Round 0 marks a pair that is no longer selected."""

VERDICTS = Table("verdicts", {"contradicted": bool})
"""With the same keys: the verified pairs that third images contradict, or once did."""

RANKED = Table("ranked", {})
"""The ids of the images whose partners have been retrieved."""

KEYPOINTS = Field("features", "keypoints", "<f4", 4)
SIGNATURE = Field("features", "signature", "i1", SIGNATURE_BYTES)
MATCHES = Field("pairs", "matches", "<u2", 2)
INLIERS = Field("pairs", "inliers", "<u2", 2)
MODELS = Field("pairs", "models", "<f8", 9)
PAIR_FIELDS = (MATCHES, INLIERS, MODELS)


def descriptor_field(kind: str, name: str = "descriptors") -> Field:
    return Field("features", name, "u1", {"sift": SIFT_BYTES, "orb": ORB_BYTES}[kind])


def feature_fields(kind: str) -> tuple[Field, ...]:
    return KEYPOINTS, descriptor_field(kind), descriptor_field(kind, "coarse"), SIGNATURE


def pair_keys(ids0: np.ndarray, ids1: np.ndarray) -> np.ndarray:
    """The key of each pair of images, in either order. Ids are hashes already, so a linear mix spreads well."""
    low, high = np.minimum(ids0, ids1).astype(np.uint64), np.maximum(ids0, ids1).astype(np.uint64)
    return ((low * np.uint64(0x9E3779B97F4A7C15) + high) & np.uint64(2**63 - 1)).astype(np.int64)


def pair_identities(images0: Rows, images1: Rows) -> Rows:
    """The columns of PAIRS that say which pair a row is, from its two images' rows of FEATURES."""
    ids0, ids1 = images0["key"], images1["key"]
    features = features_checksum(images0["keypoints"][:, 2], images1["keypoints"][:, 2])
    return Rows({"key": pair_keys(ids0, ids1), "image0": ids0, "image1": ids1, "features": features})


def features_checksum(checksums0: np.ndarray, checksums1: np.ndarray) -> np.ndarray:
    return checksums0 + checksums1


def selection_rows(images: Rows, pairs: np.ndarray, round: int) -> Rows:
    """Rows of SELECTION, sorted by key, for (P, 2) positions among `images` in any order, with any repeats."""
    a, b = pairs[pairs[:, 0] != pairs[:, 1]].T
    swap = images["name"][a] > images["name"][b]
    ids0, ids1 = images["key"][np.where(swap, b, a)], images["key"][np.where(swap, a, b)]
    rounds = np.full(len(a), round, np.int32)
    return Rows.merge([Rows({"key": pair_keys(ids0, ids1), "image0": ids0, "image1": ids1, "round": rounds})])


def features_item(id: int, features: Features, signature: np.ndarray, metadata: Metadata) -> dict[str, Any]:
    return {
        **skipped_item(id, ""),
        **asdict(metadata),
        "width": features.size[0],
        "height": features.size[1],
        "pixel": features.pixel,
        "keypoints": np.column_stack([features.xy, features.scale, features.angle]),
        "descriptors": features.descriptors,
        "coarse": features.descriptors[:COARSE_KEYPOINTS],
        "signature": signature,
    }


def skipped_item(id: int, reason: str) -> dict[str, Any]:
    return {"key": id, "skipped": reason, "width": 0, "height": 0, "pixel": 1.0, **asdict(Metadata())}


def read_features(root: Location, rows: Rows, kind: str) -> list[Features]:
    """The features that these rows of FEATURES point to."""
    keypoints, descriptors = KEYPOINTS.read(root, rows), descriptor_field(kind).read(root, rows)
    sizes = zip(rows["width"].tolist(), rows["height"].tolist(), strict=True)
    return [
        Features(points[:, :2].copy(), points[:, 2].copy(), points[:, 3].copy(), descriptor, size, pixel)
        for points, descriptor, size, pixel in zip(keypoints, descriptors, sizes, rows["pixel"].tolist(), strict=True)
    ]


def pack_models(F: np.ndarray | None, H: np.ndarray | None) -> np.ndarray:
    """Two rows of MODELS, with NaN for a model that the pair lacks."""
    return np.array([np.full(9, np.nan) if matrix is None else matrix.ravel() for matrix in (F, H)])


def unpack_models(rows: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    F, H = (None if np.isnan(row[0]) else row.reshape(3, 3) for row in rows)
    return F, H
