"""The user's own calibration: COLMAP's cameras.txt, or hloc's list of images with intrinsics."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pycolmap

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.text import numbered_lines

MODELS = [name for name in pycolmap.CameraModelId.__members__ if name != "INVALID"]
_LINE = re.compile(rf"(?:(.+?)[\s,;]+)??\"?({'|'.join(MODELS)})\"?[\s,;]+(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Calibration:
    """One line of the file."""

    where: str
    """The file and line, for messages."""
    images: str
    """A name or a pattern. Empty for every image of the camera's size."""
    camera: pycolmap.Camera

    def covers(self, name: str, size: tuple[int, int]) -> bool:
        """Whether this is the calibration of the image whose stored raster has `size`."""
        fits = size == (self.camera.width, self.camera.height)
        if not self.images:
            return fits
        named = name == self.images or fnmatchcase(name, self.images)
        if named and not fits:
            raise InputError(
                f"{self.where}: {name} is stored as {size[0]} × {size[1]}, which is not this camera's size"
            )
        return named


def read_calibrations(where: str | os.PathLike[str]) -> list[Calibration]:
    """Each line of `[ID or NAME or PATTERN] MODEL WIDTH HEIGHT PARAMETERS…`, in COLMAP's conventions."""
    try:
        lines = numbered_lines(Location.parse(where).read(), str(where))
    except FileNotFoundError:
        raise InputError(f"there is no calibration file at {where}") from None
    calibrations = [_parse(line, f"{where}, line {number}") for number, line in lines if line[0] != "#"]
    if not calibrations:
        raise InputError(f"{where} holds no cameras")
    by_size: dict[tuple[int, int], Calibration] = {}
    for line in calibrations:
        if not line.images and by_size.setdefault((line.camera.width, line.camera.height), line) is not line:
            raise InputError(f"{line.where}: a second camera of this size. Start each line with a name or a pattern")
    return calibrations


def _parse(line: str, where: str) -> Calibration:
    found = _LINE.fullmatch(line)
    if not found:
        raise InputError(f"{where}: expected IMAGES MODEL WIDTH HEIGHT PARAMETERS, with a COLMAP model such as OPENCV")
    images, model = (found[1] or "").strip('"'), found[2].upper()
    camera = pycolmap.Camera.create_from_model_name(0, model, 1.0, 1, 1)
    numbers = found[3].partition("#")[0]
    if re.search(r"\d,\d+[\s;]+-?\d+,\d", numbers) and "." not in numbers:
        raise InputError(f"{where}: write the numbers with decimal points, and not commas")
    try:
        values = np.array(re.findall(r'[^\s,;"]+', numbers), float)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if len(values) != 2 + len(camera.params) or not np.isfinite(values).all():
        raise InputError(f"{where}: {model} takes the numbers width, height, {camera.params_info}, with decimal points")
    if (values[:2] % 1).any() or min(*values[:2], *values[2:][camera.focal_length_idxs()]) <= 0:
        raise InputError(f"{where}: width and height must be whole and positive, and focal lengths positive")
    camera.width, camera.height, camera.params = int(values[0]), int(values[1]), values[2:].tolist()
    camera.has_prior_focal_length = True
    return Calibration(where, "" if images.isdecimal() else images, camera)
