"""What a photo's EXIF says of how and where it was taken."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Exif

FILM_DIAGONAL = math.hypot(36, 24)
"""Millimetres across the frame that a 35 mm equivalent focal length refers to."""
MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
"""In each FocalPlaneResolutionUnit."""
PLAUSIBLE_FOCAL = (0.1, 100.0)
"""In lengths of the image's longer side: from a fisheye to a 3,600 mm lens. Anything else is a wrong tag."""


@dataclass(frozen=True)
class Metadata:
    """NaN or "" stands for unknown. Each field is a column of the store."""

    orientation: int = 1
    """EXIF's code, 1 to 8, for the turn from the stored raster to the upright picture."""
    camera: str = ""
    """Make and model."""
    focal: float = math.nan
    """Focal length in pixels of the full-size image."""
    focal_mm: float = math.nan
    """The lens's own focal length. It tells zoom settings apart even where the sensor's size is unknown."""
    latitude: float = math.nan
    """Degrees north, WGS 84."""
    longitude: float = math.nan
    """Degrees east."""
    altitude: float = math.nan
    """Metres above sea level."""
    time: str = ""
    """ISO 8601, by the camera's clock and with no zone."""


def read_metadata(exif: Exif, size: tuple[int, int]) -> Metadata:
    """The metadata of an image of `size` pixels. A malformed tag counts as unknown."""
    from PIL.ExifTags import IFD, Base

    photo = {**exif, **exif.get_ifd(IFD.Exif)}
    make, model = _text(photo.get(Base.Make)), _text(photo.get(Base.Model))
    orientation = _number(photo.get(Base.Orientation))
    return Metadata(
        int(orientation) if orientation in range(1, 9) else 1,
        model if model.lower().startswith(make.lower().partition(" ")[0]) else f"{make} {model}".strip(),
        _focal(photo, size),
        _number(photo.get(Base.FocalLength)) or math.nan,
        *_position(exif.get_ifd(IFD.GPSInfo)),
        _time(_text(photo.get(Base.DateTimeOriginal)), _text(photo.get(Base.SubsecTimeOriginal))),
    )


def _focal(photo: Mapping[int, Any], size: tuple[int, int]) -> float:
    from PIL.ExifTags import Base

    by_film = _number(photo.get(Base.FocalLengthIn35mmFilm)) / FILM_DIAGONAL * math.hypot(*size)
    unit = MILLIMETRES.get(photo.get(Base.FocalPlaneResolutionUnit, 2), math.nan)
    by_sensor = _number(photo.get(Base.FocalLength)) * _number(photo.get(Base.FocalPlaneXResolution)) / unit
    # The sensor's resolution is that of the photo as taken, which may have been resized since.
    taken = max(_number(photo.get(Base.ExifImageWidth)), _number(photo.get(Base.ExifImageHeight)))
    by_sensor *= max(size) / taken if taken > 0 else 1
    low, high = PLAUSIBLE_FOCAL
    return next((focal for focal in (by_film, by_sensor) if low < focal / max(size) < high), math.nan)


def _position(gps: Mapping[int, Any]) -> tuple[float, float, float]:
    from PIL.ExifTags import GPS

    latitude = _degrees(gps.get(GPS.GPSLatitude)) * (-1 if _text(gps.get(GPS.GPSLatitudeRef))[:1] == "S" else 1)
    longitude = _degrees(gps.get(GPS.GPSLongitude)) * (-1 if _text(gps.get(GPS.GPSLongitudeRef))[:1] == "W" else 1)
    # Cameras with no fix write zeros, or the status V for void.
    no_fix = latitude == longitude == 0 or _text(gps.get(GPS.GPSStatus)) == "V"
    if no_fix or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return math.nan, math.nan, math.nan
    below_sea = gps.get(GPS.GPSAltitudeRef) in (1, b"\x01")
    return latitude, longitude, _number(gps.get(GPS.GPSAltitude)) * (-1 if below_sea else 1)


def _degrees(value: Any) -> float:
    parts = value[:3] if isinstance(value, tuple) and value else (value,)
    return sum(_number(part) / 60**k for k, part in enumerate(parts))


def _time(stamp: str, fraction: str) -> str:
    found = re.match(r"([12]\d{3})\D(\d\d)\D(\d\d)\D(\d\d:\d\d:\d\d)", stamp)
    return found.expand(r"\1-\2-\3T\4") + (f".{fraction}" if fraction.isdecimal() else "") if found else ""


def _number(value: Any) -> float:
    try:
        number = float(value)
    except TypeError, ValueError, ZeroDivisionError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _text(value: Any) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""
