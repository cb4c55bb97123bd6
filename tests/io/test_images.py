import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage import data as photos

from geomtasks.errors import InputError, UnreadableImageError
from geomtasks.io.images import SUFFIXES, decode, read_image

PHOTO = photos.astronaut()[:200, 100:400]
GREY = np.asarray(Image.fromarray(PHOTO).convert("L"))


def saved(image, format, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def difference(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize(
    ("format", "mode"),
    [(format, "RGB") for format in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM", "GIF", "AVIF")]
    + [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("TIFF", "LAB"), ("PNG", "P"), ("PNG", "RGBA"), ("TIFF", "RGBA")],
)
def test_each_format_gives_the_picture(format, mode):
    data = saved(Image.fromarray(PHOTO).convert(mode), format)
    tolerance = 16 if mode == "P" else 4
    assert difference(decode(data, colour=True).pixels, PHOTO) < tolerance
    picture = decode(data)
    assert difference(picture.pixels, GREY) < tolerance
    assert (picture.size, picture.opaque) == ((300, 200), None)
    assert picture.pixels.flags.writeable and picture.pixels.flags.c_contiguous


@pytest.mark.parametrize("format", ["TIFF", "GIF", "WEBP", "MPO"])
def test_the_first_of_several_pages_is_read(format):
    data = saved(GREY, format, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    assert difference(decode(data).pixels, GREY) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "deep TIFF"])
def test_orientation_is_applied_once(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(GREY, "PNG", exif=exif)))))
    if format == "deep TIFF":
        data = tiff(GREY / 255, extratags=[(274, "H", 1, orientation)])
    else:
        data = saved(GREY, format, exif=exif)
    picture = decode(data)
    assert (picture.size, picture.metadata.orientation) == (expected.shape[::-1], orientation)
    assert difference(picture.pixels, expected) < 4
    assert difference(decode(data, 150).pixels, cv2.resize(expected, None, fx=0.5, fy=0.5)) < 5


@given(st.integers(500, 1300), st.integers(500, 1300), st.integers(100, 520), st.sampled_from(["JPEG", "PNG"]))
def test_a_reduced_picture_spans_the_full_frame(width, height, max_size, format):
    centre = np.array([0.85 * width, 0.8 * height])
    x, y = (np.exp(-(((np.arange(n) - c) / 25) ** 2)) for n, c in zip((width, height), centre, strict=True))
    picture = decode(saved(np.round(255 * np.outer(y, x)).astype(np.uint8), format, quality=100), max_size)
    assert max(picture.pixels.shape) == min(max_size, max(width, height))
    moments = cv2.moments(picture.pixels)
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert found == pytest.approx((centre + 0.5) * picture.pixels.shape[::-1] / picture.size - 0.5, abs=0.06)


TWELVE_BITS = PHOTO.astype(np.uint16) * 16
DEEP = {
    "12 bits in a PNG": lambda: cv2.imencode(".png", TWELVE_BITS[..., ::-1])[1].tobytes(),
    "12 bits in a PPM": lambda: cv2.imencode(".ppm", TWELVE_BITS[..., ::-1])[1].tobytes(),
    "12 bits in an LZW TIFF": lambda: tiff(TWELVE_BITS, compression="lzw"),
    "separate planes": lambda: tiff(TWELVE_BITS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "16 bits, big-endian": lambda: tiff(PHOTO.astype(np.uint16) * 257, byteorder=">"),
    "floats to 1": lambda: tiff((PHOTO / 255).astype(np.float32), photometric="rgb", bigtiff=True),
    "half floats": lambda: tiff((PHOTO / 255).astype(np.float16), photometric="rgb"),
    "doubles to 255": lambda: tiff(PHOTO.astype(float), photometric="rgb"),
    "signed floats": lambda: tiff(PHOTO.astype(np.float32) / 10 - 7, photometric="rgb"),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_colour_is_neither_black_nor_clipped(kind):
    assert difference(decode(DEEP[kind](), colour=True).pixels, PHOTO) < 1


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize(("gain", "offset"), [(16, 0), (257, 0), (4, 29_000)], ids=["12 bits", "16 bits", "thermal"])
def test_deep_grey_fills_the_range(format, gain, offset):
    assert difference(decode(saved(GREY.astype(np.uint16) * gain + offset, format)).pixels, GREY) < 1


def test_hot_pixels_and_holes_do_not_set_the_range():
    samples = GREY.astype(np.float32) * 16
    samples[5, 5], samples[-10:] = 65535, np.nan
    picture = decode(tiff(samples))
    assert difference(picture.pixels[:-10], GREY[:-10]) < 1
    assert picture.opaque[:-10].all() and not picture.opaque[-10:].any()


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
@pytest.mark.parametrize("max_size", [None, 150])
def test_colours_under_transparency_leave_no_trace(depth, max_size):
    def picture(hidden):
        layers = np.dstack([PHOTO, np.full_like(GREY, 255)])
        layers[:, 150:] = np.dstack([hidden, 0 * GREY])[:, 150:]
        return decode(cv2.imencode(".png", layers.astype(depth) * (np.iinfo(depth).max // 255))[1].tobytes(), max_size)

    stray, clean = picture(PHOTO), picture(0 * PHOTO)
    assert np.array_equal(stray.pixels, clean.pixels)
    left, right = np.hsplit(stray.opaque, 2)
    assert left.all() and not right.any()


def png_claiming(width, height):
    data = saved(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (png_claiming(60_000, 60_000), "limit of 300 megapixels"),
        (png_claiming(17_400, 17_400), "limit of 300 megapixels"),
        *((saved(PHOTO, format)[:5000], "cut off|damaged") for format in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")),
        (DEEP["floats to 1"]()[:5000], "cut off"),
        (DEEP["12 bits in a PNG"]()[:5000], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(len(value)),
)
def test_bad_files_give_their_reason(data, reason):
    with pytest.raises(UnreadableImageError, match=reason):
        decode(data)


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM", "GIF"]), st.integers(0, 200), st.binary(min_size=1)
)
def test_damage_gives_a_picture_or_a_reason(format, at, junk):
    data = saved(PHOTO[:32, :32], format)
    try:
        assert decode(data[:at] + junk + data[at + len(junk) :], 64).pixels.dtype == np.uint8
    except UnreadableImageError as error:
        assert "\n" not in str(error)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_200_megapixel_photo_is_read():
    picture = decode(saved(Image.new("L", (16320, 12240), 90), "JPEG"), 1600)
    assert (picture.size, picture.pixels.shape) == ((16320, 12240), (1200, 1600))


def test_read_image_names_the_file(tmp_path):
    with pytest.raises(InputError, match=r"no image at .*a\.jpg"):
        read_image(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").touch()
    with pytest.raises(UnreadableImageError, match=r"a\.jpg: the file is empty"):
        read_image(tmp_path / "a.jpg")


def test_importing_loads_no_decoder():
    code = "import sys, geomtasks.io.images; assert not {'PIL', 'cv2', 'tifffile'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_real_file_is_read(data):
    paths = list((data / "formats").glob("*/*"))
    assert paths and {path.suffix for path in paths} <= SUFFIXES
    pictures = {path.name: read_image(path, 200) for path in paths}
    for name, upright in [("kimono.rotate90.avif", "kimono.avif"), ("hopper_orientation_6.webp", "hopper.ppm")] + [
        (f"Portrait_{k}.jpg", "Portrait_1.jpg") for k in range(9)
    ]:
        assert difference(pictures[name].pixels, pictures[upright].pixels) < 5
    assert pictures["samplefilehub.heif"].size == (640, 426)
    assert pictures["16bit.cropped.tif"].pixels.std() > 3


@pytest.mark.parametrize(("shape", "reduced"), [((1, 5000), (1, 100)), ((5000, 3), (100, 1)), ((1, 1), (1, 1))])
def test_slivers_are_reduced_too(shape, reduced):
    assert np.array_equal(decode(saved(np.full(shape, 77, np.uint8), "PNG"), 100).pixels, np.full(reduced, 77))
