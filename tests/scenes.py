"""Small collections whose true pairs are known, and a way to compare whole stores."""

import cv2
import numpy as np
import skimage.data

import geomtasks


def view(scene, k):
    """The k-th of a row of 256×256 views of a photo. Each is 40 px to the right of the last, and turned a little."""
    photo = cv2.cvtColor(getattr(skimage.data, scene)(), cv2.COLOR_RGB2GRAY)
    return cv2.warpAffine(photo, view_to_photo(k)[:2], (256, 256), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def view_to_photo(k):
    turn = cv2.getRotationMatrix2D((128, 128), 2.0 * k, 1.0)
    turn[:, 2] += (40 * k + 15, 20 + 3 * k)
    return np.vstack([turn, [0, 0, 1]])


def write_views(folder, scene, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for k in numbers:
        cv2.imwrite(str(folder / f"{scene}{k}.jpg"), view(scene, k))
    return folder


def contents(store):
    """Every result in a store, bit for bit, whatever its layout."""
    opened = geomtasks.open(store)
    state = opened.status()

    def raw(*arrays):
        return [None if array is None else np.ascontiguousarray(array).tobytes() for array in arrays]

    return {
        "status": {name: state[name] for name in state if name.startswith(("images", "pairs", "skipped"))},
        "features": {name: raw(f.xy, f.scale, f.angle, f.descriptors) for name, f in opened.iter_features()},
        "pairs": {(p.image0, p.image1): [p.kind, *raw(p.F, p.H, p.matches, p.inliers)] for p in opened.iter_matches()},
    }
