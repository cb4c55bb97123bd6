"""From the bytes of an image file to the picture that a viewer shows."""

from __future__ import annotations

import io
import os
import warnings
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError, UnreadableImageError
from geomtasks.io.deep_pixels import to_8_bits
from geomtasks.io.exif import Metadata, read_metadata
from geomtasks.io.location import Location

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["MAX_PIXELS", "SUFFIXES", "Metadata", "Picture", "decode", "read_image"]

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
    "GIF": (".gif",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
"""Pillow's name for each format. The suffix makes a file an image, and the bytes decide which format it is."""
SUFFIXES = frozenset(suffix for suffixes in FORMATS.values() for suffix in suffixes)
MAX_PIXELS = 300_000_000
"""Above a 200-megapixel phone photo, and about a gigabyte when decoded in colour."""
BACKGROUND = 128
"""The grey that shows through transparent parts. It makes the weakest edge, on average, with what is opaque."""
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"


@dataclass(frozen=True)
class Picture:
    """A decoded image, upright. `pixels` spans exactly the full frame, whatever it was reduced to."""

    pixels: NDArray[np.uint8]
    """(h, w) grey or (h, w, 3) RGB."""
    size: tuple[int, int]
    """(width, height) of the full-size image."""
    opaque: NDArray[np.bool_] | None
    """(h, w), or None when nothing is transparent."""
    metadata: Metadata


def read_image(where: str | os.PathLike[str], max_size: int | None = None, *, colour: bool = False) -> Picture:
    """`decode` of the file at a path or an s3:// URL. Its errors name the file."""
    try:
        return decode(Location.parse(where).read(), max_size, colour=colour)
    except FileNotFoundError:
        raise InputError(f"there is no image at {where}") from None
    except UnreadableImageError as error:
        raise UnreadableImageError(f"cannot read {where}: {error}") from None


def decode(data: bytes, max_size: int | None = None, *, colour: bool = False) -> Picture:
    """The file's first page, reduced so that its longer side is at most `max_size`.

    Raises UnreadableImageError, whose message is the reason.
    """
    from PIL.Image import DecompressionBombError

    if not data:
        raise UnreadableImageError("the file is empty")
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of each odd EXIF tag.
            return _decode(data, max_size, "RGB" if colour else "L")
    except (UnreadableImageError, MemoryError, ImportError):
        raise
    except DecompressionBombError:
        raise UnreadableImageError(_TOO_LARGE) from None
    except Exception as error:  # Each decoder has its own idea of what to raise on bad bytes.
        raise UnreadableImageError(f"cut off or damaged ({' '.join(str(error).split())})") from error


def _decode(data: bytes, max_size: int | None, mode: str) -> Picture:
    from PIL.Image import Resampling

    image, metadata, turn = _open(data)
    size = image.size
    scale = min(1.0, max_size / max(size)) if max_size else 1.0
    reduced = (max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))
    # A JPEG decodes straight to a half, a quarter or an eighth. That size rounds up, and `frame` is the true part.
    _, frame = image.draft(mode, reduced) or (None, (0, 0, *size))

    def shown(layer: Image) -> NDArray[np.uint8]:
        return _upright(np.asarray(layer.resize(reduced, Resampling.BICUBIC, frame, reducing_gap=2)), turn)

    image, alpha = _flattened(image, mode)
    opaque = None if alpha is None else shown(alpha) >= 128
    return Picture(shown(image), size[::-1] if turn > 4 else size, opaque, metadata)


def _open(data: bytes) -> tuple[Image, Metadata, int]:
    """The image at 8 bits a sample, its metadata, and the EXIF orientation that is still to be applied to it."""
    from PIL import Image, TiffImagePlugin, UnidentifiedImageError

    _set_up_pillow()
    try:
        image = Image.open(io.BytesIO(data), formats=list(FORMATS))
    except UnidentifiedImageError:
        if data[:4] not in TiffImagePlugin.PREFIXES:
            raise UnreadableImageError("not an image in a known format, or its header is damaged") from None
        return _open_unusual_tiff(data)
    _check_size(*image.size)
    deep_colour = image.mode in ("RGB", "RGBA") and _has_deep_samples(image)
    try:
        metadata = read_metadata(image.getexif(), image.size)
    except (SyntaxError, ValueError, TypeError):  # Broken EXIF does not spoil the picture.
        metadata = Metadata()
    turn = 1 if image.format == "TIFF" else metadata.orientation  # Both TIFF decoders turn the picture themselves.
    if deep_colour:
        return _decode_with_opencv(data), metadata, turn
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        if "transparency" in image.info:
            samples = np.where(samples == image.info["transparency"], np.float32("nan"), samples)
        image = Image.fromarray(to_8_bits(samples))
    return image, metadata, turn


def _open_unusual_tiff(data: bytes) -> tuple[Image, Metadata, int]:
    """Pillow reads the tags of any TIFF, but not floats in colour or of 64 bits."""
    from PIL import ExifTags, Image

    exif = Image.Exif()
    exif.bigtiff = b"+" in data[2:4]
    exif.endian = "<" if data[:2] == b"II" else ">"
    first_page = data[8:16] if exif.bigtiff else data[4:8]
    exif.load_from_fp(io.BytesIO(data), int.from_bytes(first_page, "little" if exif.endian == "<" else "big"))
    size = exif.get(ExifTags.Base.ImageWidth), exif.get(ExifTags.Base.ImageLength)
    if size[0] is None or size[1] is None:
        raise UnreadableImageError("cut off or damaged (the TIFF has no first page)")
    _check_size(size[0], size[1])
    return _decode_with_opencv(data), read_metadata(exif, (size[0], size[1])), 1


def _has_deep_samples(image: Image) -> bool:
    """Whether a colour file has over 8 bits a sample. Pillow would keep the top 8, and so turn 12-bit values black."""
    if image.format == "TIFF":
        return max(image.tag_v2.get(258, (8,))) > 8  # type: ignore[attr-defined]
    arguments = image.tile[0].args if image.format in ("PNG", "PPM") else None  # type: ignore[attr-defined]
    return arguments[-1] > 255 if isinstance(arguments, tuple) else str(arguments).endswith(";16B")


def _decode_with_opencv(data: bytes) -> Image:
    import cv2
    from PIL import Image

    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise UnreadableImageError("cut off or damaged, or its samples are of an unknown kind")
    return Image.fromarray(to_8_bits(samples[..., [2, 1, 0, 3][: samples.shape[2]]] if samples.ndim == 3 else samples))


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(f"{width} × {height} is {_TOO_LARGE}")


def _flattened(image: Image, mode: str) -> tuple[Image, Image | None]:
    """The image in `mode` over a plain background, and its alpha if any of it is transparent."""
    from PIL import Image

    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        if alpha.getextrema()[0] != 255:
            background = Image.new(mode, image.size, (BACKGROUND,) * len(mode))
            return Image.composite(image.convert(mode), background, alpha), alpha
    if image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode), None


def _upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """A writable, contiguous copy of the stored raster, turned as EXIF says."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1].copy()


@cache
def _set_up_pillow() -> None:
    import pi_heif
    from PIL import Image

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    if Image.MAX_IMAGE_PIXELS:  # Pillow refuses twice this, which by default is less than a phone's largest photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
