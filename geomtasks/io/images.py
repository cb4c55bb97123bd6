"""From the bytes of an image file to the picture that a viewer shows."""

import io
import math
import os
import struct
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
    from PIL.ImageFile import ImageFile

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
        return _decode(data, max_size, "RGB" if colour else "L")
    except UnreadableImageError, MemoryError, ImportError:
        raise
    except DecompressionBombError:
        raise UnreadableImageError(_TOO_LARGE) from None
    except Exception as error:  # Each decoder has its own idea of what to raise on bad bytes.
        raise UnreadableImageError(f"cut off or damaged ({' '.join(str(error).split())})") from error


def _decode(data: bytes, max_size: int | None, mode: str) -> Picture:
    image, metadata, turn = _open(data)
    size = image.size
    scale = min(1.0, max_size / max(size)) if max_size else 1.0
    reduced = (max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))
    # A JPEG decodes straight to a half, a quarter or an eighth. That size rounds up, and `frame` is the true part.
    _, frame = image.draft(mode, reduced) or (None, (0, 0, *size))

    def shown(layer: Image) -> NDArray[np.uint8]:
        return _upright(_reduced(layer, frame[2:], reduced), turn)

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
        return _open_deep_tiff(data)
    _check_size(*image.size)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if image.mode != "CMYK" and max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8:
            return _open_deep_tiff(data)
        return image, read_metadata(image.getexif(), image.size), 1  # Pillow turns a TIFF itself.

    samples = _deep_samples(image, data)
    try:
        metadata = read_metadata(image.getexif(), image.size)
    except SyntaxError, ValueError, TypeError, struct.error:  # Broken EXIF does not spoil the picture.
        metadata = Metadata()
    return image if samples is None else Image.fromarray(to_8_bits(samples)), metadata, metadata.orientation


def _open_deep_tiff(data: bytes) -> tuple[Image, Metadata, int]:
    """Pillow keeps only the top 8 bits of a deep colour, and cannot open most floats."""
    import tifffile
    from PIL import Image

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        _check_size(page.imagewidth, page.imagelength * max(1, page.samplesperpixel // 4) * page.imagedepth)
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Bands lie along the first axis or along the last.
    bands = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    colours = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1
    has_alpha = page.extrasamples[:1] in ((tifffile.EXTRASAMPLE.ASSOCALPHA,), (tifffile.EXTRASAMPLE.UNASSALPHA,))
    pixels = to_8_bits(bands[..., : colours + has_alpha])
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        np.atleast_3d(pixels)[..., 0] ^= 255

    exif = Image.Exif()
    exif.bigtiff, exif.endian = file.is_bigtiff, file.byteorder
    exif.load_from_fp(io.BytesIO(data), page.offset)
    metadata = read_metadata(exif, (page.imagewidth, page.imagelength))
    return Image.fromarray(pixels), metadata, metadata.orientation


def _deep_samples(image: ImageFile, data: bytes) -> np.ndarray | None:
    """The samples of a PNG or PNM file with over 8 bits to each, or None."""
    arguments = image.tile[0].args if image.format in ("PNG", "PPM") else None
    if image.format == "PNG" and str(arguments).endswith(";16B"):
        import imagecodecs

        return imagecodecs.png_decode(data)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.mode == "RGB" and data[:2] == b"P6" and isinstance(arguments, tuple) and arguments[-1] > 255:
        shape = image.height, image.width, 3
        return np.frombuffer(data, ">u2", math.prod(shape), image.tile[0].offset).reshape(shape)
    return None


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


def _reduced(image: Image, frame: tuple[float, ...], size: tuple[int, int]) -> NDArray[np.uint8]:
    """The image's first `frame` columns and rows, which need not be whole numbers, resampled to `size`."""
    if frame == size:
        return np.asarray(image)
    import cv2

    factor = max(1, int(min(frame[0] / size[0], frame[1] / size[1]) / 1.5))
    pixels = np.asarray(image.reduce(factor) if factor > 1 else image)
    fx, fy = factor * size[0] / frame[0], factor * size[1] / frame[1]
    # Against aliasing, blur by 0.4 px of the result, less what the source and linear sampling have already.
    if (variance := 0.16 * (1 / (fx * fy) - 1) - 1 / 6) > 0:
        pixels = cv2.GaussianBlur(pixels, (0, 0), math.sqrt(variance))
    return cv2.resize(pixels, None, fx=fx, fy=fy)[: size[1], : size[0]]  # type: ignore[return-value]


def _upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """A writable, contiguous copy of the stored raster, turned as EXIF says."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1].copy()


@cache
def _set_up_pillow() -> None:
    import pi_heif
    from PIL import Image

    warnings.filterwarnings("ignore", module=r"PIL\.")  # It warns of each odd EXIF tag.
    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    if Image.MAX_IMAGE_PIXELS:  # Pillow refuses twice this, which by default is less than a phone's largest photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)
