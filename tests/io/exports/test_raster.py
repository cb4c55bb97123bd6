import numpy as np
import pytest
from PIL import Image

from geomtasks.io.exports.raster import moved_keypoints, stored_from_upright, stored_size
from tests import rooms


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_and_angles_land_on_the_stored_raster(tmp_path, orientation):
    upright = np.arange(35, dtype=np.uint8).reshape(5, 7)
    rooms.save(upright, tmp_path / "a.png", orientation)
    stored = np.asarray(Image.open(tmp_path / "a.png"))
    assert stored.shape[::-1] == stored_size(7, 5, orientation)

    keypoints = np.array([[1, 3, 2.5, 0], [4, 1, 1, np.pi / 2]], np.float32)
    moved = moved_keypoints(stored_from_upright(7, 5, orientation, origin=0.5), keypoints)
    assert np.array_equal(moved[:, :2] % 1, np.full((2, 2), 0.5))
    for (x, y, _, angle), expected in zip(
        moved, ([upright[3, 1], upright[3, 2]], [upright[1, 4], upright[2, 4]]), strict=True
    ):
        assert [stored[int(y), int(x)], stored[int(y + np.sin(angle)), int(x + np.cos(angle))]] == expected
