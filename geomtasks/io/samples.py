"""A small collection made of the photos that come with scikit-image."""

import shutil
from importlib import resources
from pathlib import Path

from PIL import Image

PHOTOS = ("motorcycle_left.png", "motorcycle_right.png", "chelsea.png", "rocket.jpg")
"""A real stereo pair, and two photos that overlap nothing."""
PANNED = ("astronaut.png", "coffee.png")
"""Each is cut into overlapping, turned views, such as a panning camera takes."""


def write_sample_photos(folder: Path) -> None:
    """Write twelve photos, which form three groups and two strays."""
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
