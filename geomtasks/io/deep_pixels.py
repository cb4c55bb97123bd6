"""Images of more than 8 bits a sample, brought to 8 bits so that they are neither black nor clipped."""

import numpy as np
from numpy.typing import NDArray

WHITES = (1, 255, 1023, 4095, 16383, 65535)
"""What files use for white: 1 in floats, and 8, 10, 12, 14 or 16 bits, whatever their sample type could hold."""
STRAY_SHARE = 0.001
"""At each end of the histogram, this share may be hot or dead pixels, which must not set the range."""
LEAST_SPREAD = 0.25
"""An image that spans less of its range than this is stretched: a thermal image, say, or a depth map."""
SAMPLED_PIXELS = 1 << 18
NO_DATA = 1e30
"""GIS tools mark holes with the largest float."""


def to_8_bits(samples: np.ndarray) -> NDArray[np.uint8]:
    """Grey or RGB samples of any type, with or without alpha as the last band, as uint8. NaN becomes transparent."""
    layers = np.atleast_3d(samples)
    colours, alpha = layers, None
    if layers.shape[2] in (2, 4):
        colours, fullest = layers[..., :-1], layers[..., -1].max()
        alpha = _scaled(layers[..., -1], 0, next((white for white in WHITES if white >= fullest), fullest))
    if samples.dtype.kind == "f":
        holes = ~(np.abs(colours) < np.float32(NO_DATA)).all(axis=2)
        if holes.any():
            alpha = np.where(holes, 0, 255 if alpha is None else alpha).astype(np.uint8)

    step = max(1, int(np.sqrt(layers[..., 0].size / SAMPLED_PIXELS)))
    seen = colours[::step, ::step] if alpha is None else colours[::step, ::step][alpha[::step, ::step] > 0]
    pixels = _scaled(colours, *_range(seen))
    if alpha is not None:
        return np.dstack([pixels, alpha])
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _range(values: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    if not values.size:
        return 0, 1
    least, low, high, most = np.quantile(values.astype(np.float64), [0, STRAY_SHARE, 1 - STRAY_SHARE, 1])
    if low == high:
        low, high = least, most
    white = next((white for white in WHITES if white >= high), None)
    if white and low >= 0 and (high - low >= LEAST_SPREAD * white or low == high):
        return 0, white
    margin = (high - low) / 4
    return max(least, low - margin), min(most, high + margin)


def _scaled(values: np.ndarray, black: float, white: float) -> NDArray[np.uint8]:
    pixels = np.empty(values.shape, np.uint8)
    rows = max(1, SAMPLED_PIXELS // values.shape[1])  # In strips, so that a large image is never held as floats.
    for top in range(0, len(values), rows):
        strip = np.nan_to_num(values[top : top + rows].astype(np.float64)).clip(black, white)
        pixels[top : top + rows] = (strip - black) * (255 / ((white - black) or 1)) + 0.5
    return pixels
