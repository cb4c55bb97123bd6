"""Warps of a 12-megapixel colour photo beside scikit-image, and a 30-line morph beside plain numpy. One core.

python -m benchmarks.warps
"""

import time
from functools import partial

import cv2
import numpy as np
import skimage.data
import skimage.transform
from scipy.ndimage import map_coordinates

import geomtasks

SIZE = (4000, 3000)
MORPH_SIZE = (1024, 768)
LINES = 30


def plain_sources(lines0, lines1, size, weights):
    """Beier and Neely's formulas as they stand in the paper: where each pixel comes from."""
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size))
    sum_x = sum_y = total = 0
    for (px0, py0, qx0, qy0), (px, py, qx, qy) in zip(lines0.tolist(), lines1.tolist(), strict=True):
        length, length0 = abs(complex(qx - px, qy - py)), abs(complex(qx0 - px0, qy0 - py0))
        u = ((x - px) * (qx - px) + (y - py) * (qy - py)) / length**2
        v = ((y - py) * (qx - px) - (x - px) * (qy - py)) / length
        distance = np.sqrt(((u - u.clip(0, 1)) * length) ** 2 + v**2)
        weight = (length**weights.p / (weights.a + distance)) ** weights.b
        sum_x += weight * (px0 + u * (qx0 - px0) - v * (qy0 - py0) / length0)
        sum_y += weight * (py0 + u * (qy0 - py0) + v * (qx0 - px0) / length0)
        total += weight
    return np.dstack([sum_x / total, sum_y / total])


def plain_morph(image0, image1, lines0, lines1):
    frame = 0
    for image, lines in ((image0, lines0), (image1, lines1)):
        x, y = plain_sources(lines, (lines0 + lines1) / 2, image.shape[1::-1], geomtasks.LineWeights()).transpose(
            2, 0, 1
        )
        frame += np.dstack([map_coordinates(image[..., k], [y, x], float, 1, "nearest") for k in range(3)]) / 2
    return frame


def cases():
    """Each warp's name, ours, and the peer's. The peer is handed the inverse map, which it needs."""
    photo, random = cv2.resize(skimage.data.astronaut(), SIZE), np.random.default_rng(0)
    theirs = partial(skimage.transform.warp, photo, order=1, preserve_range=True)
    for model, last in (("affine", [0, 0, 1]), ("homography", [2e-5, 1e-5, 1])):
        transform = geomtasks.Transform([[1.05, 0.1, -90], [-0.08, 1.02, 60], last], model)
        yield model, partial(transform.warp, photo), partial(theirs, transform.inverse().matrix)

    lens = geomtasks.RadialDistortion((-0.08,), (1999.5, 1499.5), 2500)
    yield (
        "radial",
        partial(lens.unwarp, photo),
        partial(
            theirs,
            lambda xy: (
                lens.centre
                + (xy - lens.centre) * (1 - 0.08 * ((xy - lens.centre) ** 2).sum(1, keepdims=True) / 2500**2)
            ),
        ),
    )

    xy0 = random.random((200, 2)) * SIZE
    xy1 = xy0 + 4e-6 * (xy0[:, ::-1] - 1800) ** 2
    inverse = skimage.transform.estimate_transform("polynomial", xy1, xy0, order=2)
    yield "quadratic", partial(geomtasks.Polynomial.fit(xy0, xy1).warp, photo), partial(theirs, inverse)

    field = geomtasks.DeformationField(cv2.resize(random.normal(0, 20, (6, 8, 2)).astype(np.float32), SIZE))

    def by_field():
        places = np.indices(SIZE[::-1], np.float32) + field.offsets.transpose(2, 0, 1)[::-1]
        return np.dstack(
            [skimage.transform.warp(photo[..., k], places, order=1, preserve_range=True) for k in range(3)]
        )

    yield "field", partial(field.warp, photo), by_field

    for size in (MORPH_SIZE, SIZE):
        images = [cv2.resize(image, size) for image in (photo, skimage.data.coffee())]
        lines0 = random.random((LINES, 4)) * np.tile(size, 2)
        lines = lines0, random.normal(lines0, size[0] / 100)
        yield (
            f"morph, {size[0]}×{size[1]}",
            partial(geomtasks.morph, *images, *lines, 0.5),
            partial(plain_morph, *images, *lines),
        )


def timed(function):
    started = time.process_time()
    return function(), time.process_time() - started


def main():
    cv2.setNumThreads(1)
    print("| warp | geomtasks, ms | peer, ms | ratio | mean difference, grey levels |\n|---|---|---|---|---|")
    for name, ours, theirs in cases():
        ours()
        (found, seconds), (expected, peer_seconds) = timed(ours), timed(theirs)
        times = f"{1000 * seconds:,.0f} | {1000 * peer_seconds:,.0f} | {peer_seconds / seconds:.0f}×"
        print(f"| {name} | {times} | {np.abs(found - expected).mean():.2f} |", flush=True)


if __name__ == "__main__":
    main()
