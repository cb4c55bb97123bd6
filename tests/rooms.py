"""Photos taken inside a cubic room, whose walls are papered with scikit-image's pictures, by known cameras."""

from functools import cache

import cv2
import numpy as np
import skimage.data
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from scipy.spatial.transform import Rotation

import geomtasks

SIZE = (480, 360)
FOCAL = 400.0
WALLS = ("coffee", "immunohistochemistry", "gravel", "grass", "camera", "astronaut")
"""At x = -1, x = 1, y = -1 and so on."""
STORED_AS = dict(enumerate((None, 0, 3, 1, 5, 2, 6, 4), 1))
"""For each EXIF orientation, Pillow's transpose from the upright picture to the stored raster."""


@cache
def wallpaper():
    pictures = (Image.fromarray(getattr(skimage.data, name)()).convert("RGB").resize((512, 512)) for name in WALLS)
    return np.vstack([np.asarray(picture) for picture in pictures])


def turned(yaw, pitch=0.0, roll=0.0):
    """The rotation from a camera's axes to the room's."""
    return Rotation.from_euler("YXZ", [yaw, pitch, roll], degrees=True).as_matrix()


def seen_along(rays, centre=(0, 0, 0)):
    """The colour that each of the (H, W, 3) rays meets."""
    reach = (np.copysign(1, rays) - centre) / np.copysign(np.abs(rays) + 1e-12, rays)
    axis = reach.argmin(axis=2)[..., None]
    points = centre + rays * np.take_along_axis(reach, axis, 2)
    wall = 2 * axis[..., 0] + (np.take_along_axis(rays, axis, 2)[..., 0] > 0)
    u, v = np.moveaxis(
        255.5 * (1 + np.take_along_axis(points, np.array([[2, 1], [0, 2], [0, 1]])[axis[..., 0]], 2)), 2, 0
    )
    return cv2.remap(wallpaper(), u.astype(np.float32), (v + 512 * wall).astype(np.float32), cv2.INTER_LINEAR)


def photo(rotation, centre=(0, 0, 0), focal=FOCAL, size=SIZE, barrel=0.0):
    """`barrel` is the share by which the lens pulls the corners in."""
    x, y = np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in size))
    widened = (1 + barrel * (x**2 + y**2) / (x**2 + y**2).max()) / focal
    return seen_along(np.dstack([x * widened, y * widened, np.ones_like(x)]) @ rotation.T, centre)


def walk(k):
    """The rotation and centre of the k-th of a few cameras that look into one corner."""
    return turned(55 - 6 * k, -16 + 5 * (k % 3), 3 * (k % 2)), np.array(
        [-0.6 + 0.13 * k, 0.1 * (k % 3), -0.1 - 0.08 * k]
    )


def save(pixels, path, orientation=1, position=None, film_focal=None, **options):
    """Store the picture turned, with the EXIF orientation that sets it upright again."""
    exif, image = Image.Exif(), Image.fromarray(pixels)
    exif[Base.Orientation] = orientation
    if film_focal:
        exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = film_focal
    if position:
        tags = (GPS.GPSLatitude, GPS.GPSLongitude, GPS.GPSAltitude)
        exif.get_ifd(IFD.GPSInfo).update(
            zip(tags, ((position[0], 0, 0), (position[1], 0, 0), position[2]), strict=True)
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = image if orientation == 1 else image.transpose(STORED_AS[orientation])
    stored.save(path, exif=exif, quality=95, **options)


WALK = ["0.jpg", "1 é#%[x].JPG", "2 図.jpg", "<script>alert(1)<b>.jpg", "=1+1.jpg", 'a,"b".jpg', "sub/0.jpg"]
ORIENTATIONS = [1, 6, 1, 3, 1, 8, 1]


@cache
def matched_room(folder, cluster):
    """A store of a walk with awkward names, a separate planar pair, a blank image and an empty file."""
    images = folder / "room"
    for k, (name, orientation) in enumerate(zip(WALK, ORIENTATIONS, strict=True)):
        position = (48 + 1e-4 * k, 11 + 2e-4 * (k % 3), 500.0) if k else None
        save(photo(*walk(k)), images / name, orientation, position, film_focal=29)
    for k in range(2):
        save(photo(turned(-130 + 15 * k, 10), size=(400, 300)), images / f"turn{k}.png", 5 * k or 1)
    save(np.full((60, 80), 200, np.uint8), images / "blank.png")
    (images / "<i>empty.jpg").touch()
    geomtasks.run_match(str(images), str(folder / "room.zarr"), cluster=cluster, max_features=1500)
    return geomtasks.open(folder / "room.zarr")
