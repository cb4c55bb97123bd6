"""The rows of the table, and their inputs: rendered photos of a room, which nothing was tuned on."""

import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import s3fs

import geomtasks
from benchmarks import exports
from benchmarks.interfaces import baselines
from benchmarks.process import measure
from geomtasks.features.image_pair import estimate_from_features
from geomtasks.io.images import read_image
from geomtasks.io.points import read_points
from geomtasks.settings.base import flag
from tests import rooms
from tests.geometry import synthetic

PHOTOS, STORED, PANORAMAS = (4, 40), (20, 400), (3, 12)
TRIPLETS, POINTS = (1000, 10_000), (100, 100_000)
NEIGHBOURS = 3
BASELINE = (sys.executable, "-m", baselines.__name__)
SIZE, FOCAL = (1280, 960), 1100


@dataclass(frozen=True)
class Place:
    """A folder or a bucket that holds the inputs."""

    url: str
    server: str | None = None

    def __truediv__(self, name: str) -> str:
        return f"{self.url}/{name}"

    def fresh(self, suffix: str = "") -> str:
        return self / (uuid.uuid4().hex + suffix)

    def copy(self, name: str) -> str:
        """A copy of an input, for a job to change."""
        copy = self.fresh()
        if self.server:
            s3fs.S3FileSystem(endpoint_url=self.server).copy(self / name, copy, recursive=True)
        else:
            shutil.copytree(self / name, copy)
        return copy


@dataclass(frozen=True)
class Case:
    title: str
    command: Callable[[Place], list] | None
    call: Callable[[Place], Callable[[], object]]
    baseline: Callable[[Place], list] | None
    is_job: bool = False


def write_inputs(disk: Place, s3: Place) -> None:
    for count in PHOTOS:
        _photos(disk / f"walk{count}", [(3 * k, (0.3 * np.sin(k / 5), 0, 0.3 * np.cos(k / 5))) for k in range(count)])
    for count in PANORAMAS:
        _photos(disk / f"turn{count}", [(20 * k, (0, 0, 0)) for k in range(count)])
    for count in STORED:
        store = exports.make_store(Path(disk / f"made{count}"), count, 4096, 300)
        geomtasks.export_colmap(store, disk / f"{count}.db")
    for count in TRIPLETS:
        geomtasks.run_triplets(disk / f"walk{PHOTOS[1]}", disk / f"triplets{count}", count=count)
        measure(*BASELINE, "triplets", disk / f"walk{PHOTOS[1]}-small", count, disk / f"npz{count}")
    for count in POINTS:
        for side, xy in enumerate(synthetic.noisy("fundamental", np.random.default_rng(0), count // 2, count // 2)[:2]):
            np.savetxt(disk / f"{count}-{side}.txt", xy, "%.3f")
    files = [str(path) for path in Path(disk.url).rglob("*") if path.is_file() and path.suffix not in (".npz", ".db")]
    files = [file for file in files if "/images/" not in file]
    s3fs.S3FileSystem(endpoint_url=s3.server).put(files, [file.replace(disk.url, s3.url) for file in files])


def _photos(folder: str, cameras: list) -> None:
    """And the same at 320×240, for the usual loop, which decodes a photo for each triplet."""
    for path, reduction in ((Path(folder), 1), (Path(f"{folder}-small"), 4)):
        path.mkdir(parents=True)
        for k, (yaw, centre) in enumerate(cameras):
            pixels = rooms.photo(rooms.turned(yaw, -8), centre, FOCAL / reduction, [s // reduction for s in SIZE])
            rooms.save(pixels, path / f"{k:03}.jpg")


def _job(title: str, name: str, paths: Callable[[Place], list], baseline: Callable | None, **settings: object) -> Case:
    flags = [word for key, v in settings.items() for word in ([f"--no-{key}"] if v is False else [flag(key), v])]
    job, settings = getattr(geomtasks, f"run_{name}"), {k: [v] if v == "shipped" else v for k, v in settings.items()}
    return Case(
        title, lambda at: [name, *paths(at), *flags], lambda at: partial(job, *paths(at), **settings), baseline, True
    )


def _tool(
    title: str, words: str, function: Callable, paths: Callable[[Place], list], baseline: Callable | None
) -> Case:
    command = (lambda at: [*words.split(), *paths(at)]) if words else None
    return Case(title, command, lambda at: partial(function, *paths(at)), baseline)


def _read_pairs(store: str) -> None:
    for _ in geomtasks.open(store).iter_pairs():
        pass


def _epoch(store: str) -> None:
    import torch

    for _ in torch.utils.data.DataLoader(geomtasks.TripletDataset(store), 64, shuffle=True):
        pass


def _estimate_points(*paths: str) -> None:
    geomtasks.estimate("fundamental", *(read_points(path) for path in paths))


def _estimate_images(*paths: str) -> None:
    features = (geomtasks.extract(read_image(path).pixels) for path in paths)
    estimate_from_features("fundamental", *features, threshold=None, seed=0)


def cases() -> Iterator[Case]:
    for size in (0, 1):
        yield from _cases(size)


def _cases(size: int) -> Iterator[Case]:
    photos, stored, turn, triplets, points = (c[size] for c in (PHOTOS, STORED, PANORAMAS, TRIPLETS, POINTS))
    steps, scored, store, small = (3, 30)[size], (100, 1000)[size], f"triplets{TRIPLETS[0]}", f"walk{PHOTOS[1]}-small"

    for title, kind, guided in (
        ("match", "sift", {}),
        ("match, no guiding", "sift", {"guided": False}),
        ("match, ORB", "orb", {}),
    ):
        yield _job(
            f"{title}, {photos} photos",
            "match",
            lambda at: [at / f"walk{photos}", at.fresh()],
            lambda at, kind=kind: ["match", at / f"walk{photos}", kind, NEIGHBOURS],
            pairs="sequential",
            neighbours=NEIGHBOURS,
            features=kind,
            **guided,
        )
    yield _job(
        f"triplets, {triplets:,}",
        "triplets",
        lambda at: [at / small, at.fresh()],
        lambda at: ["triplets", at / small, triplets, at.fresh()],
        count=triplets,
    )
    yield _job(
        f"train, {steps} steps",
        "train",
        lambda at: [at.copy(store)],
        lambda at: ["train", at / store, steps],
        model="iterative",
        steps=steps,
    )
    yield _job(
        f"evaluate, {scored:,}",
        "evaluate",
        lambda at: [at.copy(store)],
        lambda at: ["evaluate", at / f"npz{TRIPLETS[0]}", scored],
        model="shipped",
        count=scored,
    )
    yield _tool(
        f"Dataset, {triplets:,} shuffled",
        "",
        _epoch,
        lambda at: [at / f"triplets{triplets}"],
        lambda at: ["dataset", at / f"npz{triplets}", triplets],
    )

    def made(at: Place) -> str:
        return at / f"made{stored}/store"

    yield _tool(
        f"status, {stored:,} images", "status", lambda url: geomtasks.open(url).status(), lambda at: [made(at)], None
    )
    yield _tool(
        f"read every pair, {stored:,} images",
        "",
        _read_pairs,
        lambda at: [made(at)],
        lambda at: ["read", at / f"{stored}.db"],
    )
    for name in ("colmap", "hloc", "csv"):
        yield _tool(
            f"export {name}, {stored:,} images",
            f"export {name}",
            getattr(geomtasks, f"export_{name}"),
            lambda at: [made(at), at.fresh()],
            lambda at, name=name: [f"export_{name}", at / f"{stored}.db", at.fresh()],
        )
    yield _tool(
        f"report, {stored:,} images", "report", geomtasks.write_report, lambda at: [made(at), at.fresh(".html")], None
    )

    def panorama(at: Place) -> list[str]:
        return [at / f"turn{turn}", at.fresh(".jpg")]

    def point_files(at: Place) -> list[str]:
        return [at / f"{points}-{side}.txt" for side in (0, 1)]

    def two_photos(at: Place) -> list[str]:
        return [at / f"walk{PHOTOS[0]}{('-small', '')[size]}/00{k}.jpg" for k in (0, 3)]

    yield _tool(f"mosaic, {turn} photos", "mosaic", geomtasks.mosaic, panorama, lambda at: ["mosaic", *panorama(at)])
    yield _tool(
        f"estimate, {points:,} points",
        "estimate fundamental",
        _estimate_points,
        point_files,
        lambda at: ["estimate_points", *point_files(at)],
    )
    yield _tool(
        f"estimate, two {('small', 'large')[size]} photos",
        "estimate fundamental",
        _estimate_images,
        two_photos,
        lambda at: ["estimate_images", *two_photos(at)],
    )
