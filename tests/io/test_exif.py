import io
import math

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from geomtasks.io.images import decode


def metadata(main=(), photo=(), gps=(), size=(400, 300), raw=None):
    exif = Image.Exif()
    exif.update(main)
    exif.get_ifd(IFD.Exif).update(photo)
    exif.get_ifd(IFD.GPSInfo).update(gps)
    file = io.BytesIO()
    Image.new("L", size).save(file, "JPEG", exif=raw or exif)
    return decode(file.getvalue()).metadata


def test_focal_length_comes_from_the_film_equivalent():
    assert metadata(photo={Base.FocalLengthIn35mmFilm: 36}, size=(600, 400)).focal == pytest.approx(600)


@pytest.mark.parametrize("size", [(400, 300), (300, 400)])
def test_focal_length_follows_a_resized_or_turned_photo(size):
    tags = {Base.FocalLength: 5.0, Base.FocalPlaneXResolution: 5000.0, Base.FocalPlaneResolutionUnit: 3}
    found = metadata(photo={**tags, Base.ExifImageWidth: 4000, Base.ExifImageHeight: 3000}, size=size)
    assert (found.focal, found.focal_mm) == pytest.approx((250, 5))


def test_position_has_its_signs():
    tags = {GPS.GPSLatitude: (33.0, 30.0, 36.0), GPS.GPSLongitude: (70.0, 15.0, 0.0), GPS.GPSAltitude: 12.5}
    found = metadata(gps={**tags, GPS.GPSLatitudeRef: "S", GPS.GPSLongitudeRef: "W", GPS.GPSAltitudeRef: b"\x01"})
    assert (found.latitude, found.longitude, found.altitude) == pytest.approx((-33.51, -70.25, -12.5))


@pytest.mark.parametrize("degrees", [0.0, IFDRational(0, 0), 200.0])
def test_a_camera_with_no_fix_has_no_position(degrees):
    assert math.isnan(metadata(gps=dict.fromkeys((GPS.GPSLatitude, GPS.GPSLongitude), (degrees, 0.0, 0.0))).latitude)


def test_camera_and_time():
    found = metadata(
        {Base.Make: "NIKON CORPORATION", Base.Model: "NIKON D90 \0"},
        {Base.DateTimeOriginal: "2020:05:17 09:08:07", Base.SubsecTimeOriginal: "25"},
    )
    assert (found.camera, found.time) == ("NIKON D90", "2020-05-17T09:08:07.25")
    assert metadata({Base.Make: "DJI", Base.Model: "FC330"}).camera == "DJI FC330"


def test_nonsense_counts_as_unknown():
    found = metadata(
        {Base.Orientation: 0}, {Base.FocalLengthIn35mmFilm: 0, Base.DateTimeOriginal: "0000:00:00 00:00:00"}
    )
    assert (found.orientation, found.time) == (1, "") and math.isnan(found.focal)
    assert metadata(raw=b"Exif\0\0junk that is not TIFF").orientation == 1
