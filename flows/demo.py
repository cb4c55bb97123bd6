"""The whole product on the photos that come with scikit-image, as one flow."""

import shutil
from importlib import resources
from pathlib import Path
from typing import Any

from PIL import Image
from prefect import flow

from geomtasks.views.report import write_report

from .learning import evaluate_flow, triplets_flow
from .match import match_flow

PHOTOS = ("motorcycle_left.png", "motorcycle_right.png", "chelsea.png", "rocket.jpg")
"""A real stereo pair, and two photos that overlap nothing."""
PANNED = ("astronaut.png", "coffee.png")
"""Each is cut into overlapping, turned views, such as a panning camera takes."""
TRIPLETS = 48
COMPILE_SECONDS = 600
"""The workers join once the kernels have compiled."""


@flow(name="demo", persist_result=False)
def demo_flow(folder: str, cluster: str) -> dict[str, Any]:
    """Write the photos, a store and its report under `folder`. Returns each job's summary."""
    photos, store = Path(folder, "photos"), str(Path(folder, "store.zarr"))
    _write_photos(photos)
    summaries = {
        "match": match_flow(str(photos), store, cluster=cluster, wait_for_workers=COMPILE_SECONDS),
        "triplets": triplets_flow(str(photos), store, cluster=cluster, count=TRIPLETS),
        "evaluate": evaluate_flow(store, cluster=cluster),
    }
    write_report(store, Path(folder, "report.html"))
    return summaries


def _write_photos(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    bundled = Path(str(resources.files("skimage"))) / "data"
    for name in PHOTOS:
        shutil.copyfile(bundled / name, folder / name)
    for name in PANNED:
        with Image.open(bundled / name) as photo:
            width, height = photo.size
            for k in range(4):
                left, top = round(width * (0.05 + 0.09 * k)), round(height * 0.1)
                turned = photo.rotate(3 * k - 4, Image.Resampling.BICUBIC)
                turned.crop((left, top, left + round(0.63 * width), height - top)).save(folder / f"{name[:-4]}_{k}.png")
