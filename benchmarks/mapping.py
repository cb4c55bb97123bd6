"""COLMAP's mappers on our export, beside the same mappers on COLMAP's own matches.

    python -m benchmarks.mapping [SCENE ...] [--mapper global] [--colmap-only]

A scene is a folder of `posed`, the same with `-sideways` (every third photo stored on its side), or `seneca`.
COLMAP's side takes about 20 minutes of one core, so it is kept in the temporary folder between runs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pycolmap
from PIL import ExifTags, Image

from benchmarks.data import DATA

CACHE = Path(tempfile.gettempdir()) / f"geomtasks-mapping-colmap-{pycolmap.__version__}"
POSED = ("fountain-P11", "entry-P10", "castle-P19")
SCENES = (*POSED, *(f"{scene}-sideways" for scene in POSED), "seneca")
STORED_FROM_UPRIGHT = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
"""The turn of the camera's axes that EXIF orientation 6 undoes."""


def is_sideways(scene: str, name: str) -> bool:
    return scene.endswith("-sideways") and int(Path(name).stem) % 3 == 1


def images_of(scene: str) -> Path:
    if scene == "seneca":
        return DATA / "survey" / "seneca"
    source = DATA / "posed" / scene.removesuffix("-sideways") / "images"
    folder = CACHE / scene / "images"
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if is_sideways(scene, path.name):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = 6
            Image.open(path).transpose(Image.Transpose.ROTATE_90).save(folder / path.name, quality=97, exif=exif)
        else:
            shutil.copyfile(path, folder / path.name)
    return folder


def colmap_database(scene: str) -> Path:
    """COLMAP's features and matches at its defaults: exhaustive, or spatial where there is GPS."""
    database = CACHE / scene / "colmap.db"
    if not database.exists():
        unfinished = database.with_suffix(".unfinished")
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        pycolmap.extract_features(unfinished, images_of(scene), extraction_options={"num_threads": 1})
        match = pycolmap.match_spatial if scene == "seneca" else pycolmap.match_exhaustive
        match(unfinished, matching_options={"num_threads": 1})
        unfinished.rename(database)
    return database


def our_database(scene: str, folder: Path) -> Path:
    command = [sys.executable, "-c", "from geomtasks.cli import main; main()"]
    for step in (["match", images_of(scene), "store", "--workers", "1"], ["export", "colmap", "store", "ours.db"]):
        subprocess.run([*command, *step], cwd=folder, check=True, capture_output=True)
    return folder / "ours.db"


def reconstruct(scene: str, database: Path, mapper: str) -> dict[str, float]:
    """The scores of the largest model that the mapper makes at its defaults."""
    run = pycolmap.global_mapping if mapper == "global" else pycolmap.incremental_mapping
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        copy = shutil.copy(database, folder)
        models = run(copy, images_of(scene), folder, {"num_threads": 1, "random_seed": 0})
    if not models:
        return {"registered": 0}
    model = max(models.values(), key=lambda model: model.num_reg_images())
    return {
        "registered": model.num_reg_images(),
        "points": model.num_points3D(),
        "mapper s": time.process_time() - start,
        **({} if scene == "seneca" else camera_errors(scene, model)),
    }


def camera_errors(scene: str, model: pycolmap.Reconstruction) -> dict[str, float]:
    """Mean errors: of the centres after the best similarity, and of the rotation between each two cameras."""
    truth = json.loads((DATA / "posed" / scene.removesuffix("-sideways") / "cameras.json").read_text())
    images = [model.image(id) for id in model.reg_image_ids()]
    centres = np.array([image.projection_center() for image in images])
    true_centres = np.array([-np.transpose(truth[image.name]["R"]) @ truth[image.name]["t"] for image in images])
    aligned = pycolmap.estimate_sim3d(centres, true_centres) * centres

    def world_turn(image: pycolmap.Image) -> np.ndarray:
        R = image.cam_from_world().rotation.matrix()
        return np.transpose(truth[image.name]["R"]) @ (
            STORED_FROM_UPRIGHT.T @ R if is_sideways(scene, image.name) else R
        )

    turns = [pycolmap.Rotation3d(world_turn(image)) for image in images]
    angles = [a.angle_to(b) for k, a in enumerate(turns) for b in turns[:k]]
    return {
        "centre mm": 1000 * np.linalg.norm(aligned - true_centres, axis=1).mean(),
        "rotation °": np.degrees(np.mean(angles)),
    }


def report(scene: str, source: str, scores: dict[str, float]) -> None:
    print(f"{scene:22} {source:10}", "  ".join(f"{name} {value:.5g}" for name, value in scores.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SCENES)
    parser.add_argument("--mapper", choices=("incremental", "global"), default="incremental")
    parser.add_argument("--colmap-only", action="store_true")
    arguments = parser.parse_args()
    pycolmap.logging.minloglevel = 2
    for scene in arguments.scenes:
        kept = CACHE / scene / f"{arguments.mapper}.json"
        if not kept.exists():
            kept.write_text(json.dumps(reconstruct(scene, colmap_database(scene), arguments.mapper)))
        report(scene, "COLMAP", json.loads(kept.read_text()))
        if not arguments.colmap_only:
            with tempfile.TemporaryDirectory() as folder:
                report(scene, "geomtasks", reconstruct(scene, our_database(scene, Path(folder)), arguments.mapper))


if __name__ == "__main__":
    main()
