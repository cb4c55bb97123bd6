"""Figures of matches, epipolar lines, a calibration and the parameter study. None needs a display."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch
from numpy.typing import ArrayLike

from geomtasks.geometry.camera import Calibration
from geomtasks.geometry.epipolar import epipolar_lines
from geomtasks.geometry.estimate import Fit
from geomtasks.geometry.models import Points, as_matches, as_points
from geomtasks.io.images import Picture

if TYPE_CHECKING:
    import pandas as pd

type Backdrop = Picture | np.ndarray | None
DRAWN_MATCHES = 100
DRAWN_LINES = 24
STUDIED = ("iterations", "threshold", "sample_size", "normalisation")


def plot_fit(fit: Fit, xy0: ArrayLike, xy1: ArrayLike, image0: Backdrop = None, image1: Backdrop = None) -> Figure:
    """Above, the 100 closest inliers as matches. Below, F's epipolar lines, or where a transform puts the points."""
    xy0, xy1 = as_matches(xy0, xy1)
    figure = Figure(figsize=(13, 10), layout="constrained")
    figure.suptitle(f"{fit.model}: {fit.inliers.sum():,} inliers of {len(xy0):,}, within {fit.threshold:.3g} px")
    above, below = figure.subplots(2, 2)
    for row in (above, below):
        _backdrop(row[0], image0, xy0)
        _backdrop(row[1], image1, xy1)
    inliers = np.flatnonzero(fit.inliers)

    closest = inliers[np.argsort(fit.residuals[inliers], kind="stable")[:DRAWN_MATCHES]]
    colours = _colours(len(closest))
    above[0].set_title(f"the {len(closest)} closest inliers", loc="left")
    for axes, xy in zip(above, (xy0, xy1), strict=True):
        axes.scatter(xy[closest, 0], xy[closest, 1], s=12, c=colours)
    for k, colour in zip(closest, colours, strict=True):
        line = ConnectionPatch(tuple(xy0[k]), tuple(xy1[k]), above[0].transData, above[1].transData, color=colour)
        figure.add_artist(line).set(linewidth=0.6, in_layout=False)

    if fit.model == "fundamental":
        by_height = inliers[np.argsort(xy0[inliers, 1])]
        spread = by_height[np.unique(np.linspace(0, len(inliers) - 1, DRAWN_LINES).astype(int))]
        below[0].set_title("epipolar lines", loc="left")
        _draw_lines(below[0], epipolar_lines(fit.matrix.T, xy1[spread]), xy0[spread])
        _draw_lines(below[1], epipolar_lines(fit.matrix, xy0[spread]), xy1[spread])
    else:
        below[0].scatter(xy0[inliers, 0], xy0[inliers, 1], s=8, c="tab:green", label="inliers")
        below[0].scatter(
            xy0[~fit.inliers, 0], xy0[~fit.inliers, 1], s=8, c="tab:red", marker="x", linewidths=0.6, label="outliers"
        )
        below[0].legend(loc="upper right")
        _draw_projected(below[1], xy1[inliers], fit.transform(xy0[inliers]))
    return figure


def plot_calibration(camera: Calibration, xy: ArrayLike, xyz: ArrayLike, image: Backdrop = None) -> Figure:
    """The given and the projected points, and the camera among the points in space."""
    xy, xyz = as_points(xy, "xy"), as_points(xyz, "xyz", 3)
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    figure.suptitle(f"{len(xy):,} points, residual {camera.residual:.4g}")
    flat, space = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2, projection="3d")
    _backdrop(flat, image, xy)
    _draw_projected(flat, xy, camera.project(xyz))
    space.scatter(*xyz.T, label="points")
    space.scatter(*camera.centre, marker="^", c="tab:red", label="camera centre")
    space.set(xlabel="x", ylabel="y", zlabel="z", aspect="equal")
    space.legend()
    return figure


def plot_study(table: pd.DataFrame) -> Figure:
    """Each setting's effect on the share of inliers and on the error, as medians over the pairs and other settings."""
    table = table.assign(share=100 * table["inliers"] / table["matches"])
    error = "check_error" if table["check_error"].notna().any() else "error"
    textbook, tuned = table[table["method"] == "textbook"], table[table["method"] == "tuned"]
    figure = Figure(figsize=(13, 6), layout="constrained")
    grid = figure.subplots(2, len(STUDIED), sharey="row", sharex="col")
    labels = {"share": "inliers, % of the matches", error: f"median {error.replace('_', ' ')}, px"}
    for row, (measure, label) in zip(grid, labels.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, setting in zip(row, STUDIED, strict=True):
            medians = textbook.groupby(setting)[measure].median()
            axes.plot([f"{value:.4g}" for value in medians.index], medians.to_numpy(), "o-", label="textbook")
            axes.axhline(tuned[measure].median(), color="tab:green", linestyle="--", label="estimate")
    for axes, setting in zip(grid[1], STUDIED, strict=True):
        axes.set_xlabel(setting.replace("_", " "))
    grid[0, 0].legend()
    return figure


def _backdrop(axes: Axes, image: Backdrop, xy: Points) -> None:
    """Show the image in full-size pixels, or else frame the points. Nothing drawn later moves the frame."""
    if image is None:
        margin = 0.05 * np.ptp(xy, axis=0).max() or 1.0
        (left, top), (right, bottom) = xy.min(axis=0) - margin, xy.max(axis=0) + margin
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    else:
        pixels, (width, height) = (
            (image.pixels, image.size) if isinstance(image, Picture) else (image, image.shape[1::-1])
        )
        axes.imshow(pixels, cmap="gray", extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        axes.set_axis_off()
    axes.set_autoscale_on(False)


def _colours(count: int) -> np.ndarray:
    return colormaps["hsv"](np.arange(count) * 0.618 % 1)


def _draw_lines(axes: Axes, lines: np.ndarray, xy: Points) -> None:
    """Each line right across the frame, with the point that should lie on it."""
    normals, reach = lines[:, :2], np.hypot(np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim()))
    feet = xy - normals * ((normals * xy).sum(axis=1, keepdims=True) + lines[:, 2:])
    along, colours = reach * normals[:, ::-1] * (1, -1), _colours(len(xy))
    axes.add_collection(LineCollection(list(np.stack([feet - along, feet + along], 1)), colors=colours, linewidths=0.7))
    axes.scatter(xy[:, 0], xy[:, 1], s=20, c=colours, edgecolors="black", linewidths=0.5, zorder=3)


def _draw_projected(axes: Axes, given: Points, projected: Points) -> None:
    axes.scatter(given[:, 0], given[:, 1], s=36, facecolors="none", edgecolors="tab:blue", label="given")
    axes.scatter(projected[:, 0], projected[:, 1], s=16, c="tab:orange", marker="+", label="projected")
    axes.legend(loc="upper right")
