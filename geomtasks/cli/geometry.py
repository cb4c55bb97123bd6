"""The `estimate`, `calibrate` and `morph` commands."""

from collections.abc import Callable, Collection
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from geomtasks.cli.output import Json, show
from geomtasks.errors import GeomtasksError, InputError
from geomtasks.settings import DEFAULT_MAX_SIZE

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from geomtasks.io.images import Picture

PLOTS = (".png", ".jpg", ".jpeg", ".webp", ".svg", ".pdf")
ANIMATIONS = (".gif", ".webp", ".png")
POOR_FIT = 0.1
"""A mean residual of this share of the points' spread is no clicking error."""
FRAME_MILLISECONDS = 60
MOST_ANIMATED_PIXELS = 1_000_000_000
"""Over all frames, which are held in memory until they are written."""

Plot = Annotated[str | None, typer.Option("--plot", metavar="OUT", help=f"Draw the result: {', '.join(PLOTS)}.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")]
Input = Annotated[str, typer.Argument(help="An image, or a file with x and y on each line.")]


def estimate(
    model: Annotated[
        Literal["translation", "rigid", "similarity", "affine", "homography", "fundamental"],
        typer.Argument(metavar="MODEL", help="translation, rigid, similarity, affine, homography or fundamental."),
    ],
    a: Input,
    b: Input,
    threshold: Annotated[float | None, typer.Option(help="Largest residual of an inlier, in pixels.")] = None,
    seed: Annotated[int, typer.Option(help="Seed of RANSAC's random stream.")] = 0,
    plot: Plot = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Estimate one model from two images, or from two files of matching points."""
    from geomtasks.geometry.estimate import estimate as estimate_model
    from geomtasks.io.images import SUFFIXES, read_image
    from geomtasks.io.points import read_points

    _require_suffix(plot, PLOTS)
    are_images = [PurePath(where).suffix.lower() in SUFFIXES for where in (a, b)]
    pictures: list[Picture] = []
    if all(are_images):
        from geomtasks.features.extraction import extract
        from geomtasks.features.image_pair import estimate_from_features

        pictures = [read_image(where, DEFAULT_MAX_SIZE) for where in (a, b)]
        f0, f1 = (extract(picture.pixels, size=picture.size, mask=picture.opaque) for picture in pictures)
        fit, xy0, xy1 = estimate_from_features(model, f0, f1, threshold=threshold, seed=seed)
    elif any(are_images):
        raise InputError(f"give two images or two point files, not one of each: {a} and {b}")
    else:
        xy0, xy1 = read_points(a), read_points(b)
        _require_same_length(a, xy0, b, xy1)
        fit = estimate_model(model, xy0, xy1, threshold=threshold, seed=seed)
    if fit is None:
        raise GeomtasksError(
            f"found no {model} model: the {len(xy0):,} matches fix none, or fit it only by chance"
            + ("" if pictures else ". If they are rough, give more of them, or a larger --threshold")
        )
    _save_plot(plot, overwrite, lambda plots: plots.plot_fit(fit, xy0, xy1, *pictures))
    inliers, residual = int(fit.inliers.sum()), float(fit.residuals[fit.inliers].mean())
    result = {"model": model, "matrix": fit.matrix.tolist(), "inliers": inliers, "matches": len(xy0)}
    result |= {"mean_residual": residual, "threshold": fit.threshold, "iterations": fit.iterations}
    summary = f"{inliers:,} of {len(xy0):,} matches within {fit.threshold:.3g} px, mean residual {residual:.3g} px"
    show(result, as_json, f"{model}: {summary}\n{_rows(fit.matrix)}")


def calibrate(
    points2d: Annotated[str, typer.Argument(help="A file with x and y on each line.")],
    points3d: Annotated[str, typer.Argument(help="A file with the same points' x, y and z.")],
    plot: Plot = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find a camera's projection matrix, centre, K, R and t from six or more points."""
    from geomtasks.geometry.camera import calibrate as calibrate_camera
    from geomtasks.io.points import XYZ, read_points

    _require_suffix(plot, PLOTS)
    xy, xyz = read_points(points2d), read_points(points3d, XYZ)
    _require_same_length(points2d, xy, points3d, xyz)
    camera = calibrate_camera(xy, xyz)
    _save_plot(plot, overwrite, lambda plots: plots.plot_calibration(camera, xy, xyz))
    if camera.residual / len(xy) > POOR_FIT * xy.std(axis=0).max():
        typer.echo("warning: no camera fits these points well; do the files match line by line?", err=True)
    elif (xyz @ camera.R[2] + camera.t[2]).max() < 0:
        typer.echo("warning: the points are behind the camera; are two axes swapped, or is one mirrored?", err=True)
    parts = {name: getattr(camera, name) for name in ("matrix", "centre", "K", "R", "t")}
    result = {name: part.tolist() for name, part in parts.items()} | {"residual": camera.residual, "points": len(xy)}
    text = "\n".join(f"{name}\n{_rows(part)}" for name, part in parts.items())
    show(result, as_json, f"{text}\nresidual {camera.residual:.4g}, summed over {len(xy):,} points")


def morph(
    a: Annotated[str, typer.Argument(help="The first image.")],
    b: Annotated[str, typer.Argument(help="The last image. It is stretched to the first one's shape.")],
    lines: Annotated[str, typer.Argument(help="A file with eight numbers a row: a line's two ends in A, then in B.")],
    out: Annotated[str, typer.Argument(help=f"The animation: {', '.join(ANIMATIONS)}.")],
    frames: Annotated[int, typer.Option(min=1, max=1000, help="With 1, the picture half-way.")] = 25,
    max_size: Annotated[int, typer.Option(min=16, help="Larger images are reduced to this many pixels a side.")] = 1024,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Morph one image into another along pairs of lines, by Beier and Neely's method."""
    import numpy as np
    from PIL import Image

    from geomtasks.geometry.morph import morph as morph_images
    from geomtasks.io.exports.output import new_files
    from geomtasks.io.images import read_image
    from geomtasks.io.location import Location
    from geomtasks.io.points import LINES, read_points

    _require_suffix(out, ANIMATIONS)
    pairs = read_points(lines, LINES).reshape(-1, 2, 2, 2)
    pictures = [read_image(where, max_size, colour=True) for where in (a, b)]
    if (short := (pairs[:, :, 0] == pairs[:, :, 1]).all(axis=2).any(axis=1)).any():
        raise InputError(f"{lines}: line pair {short.argmax() + 1} starts and ends at the same point")
    height, width = pictures[0].pixels.shape[:2]
    if frames * width * height > MOST_ANIMATED_PIXELS:
        raise InputError(f"{frames} frames of {width}×{height} are over a gigapixel: lower --frames or --max-size")
    image0, image1 = (np.asarray(Image.fromarray(picture.pixels).resize((width, height))) for picture in pictures)
    lines0, lines1 = ((pairs[:, k] + 0.5) * (width, height) / pictures[k].size - 0.5 for k in (0, 1))
    with new_files(Location.parse(out), overwrite=overwrite) as (path,):
        times = np.linspace(0, 1, frames) if frames > 1 else [0.5]
        first, *rest = (Image.fromarray(morph_images(image0, image1, lines0, lines1, t)) for t in times)
        first.save(path, save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0)
    result = {"file": out, "frames": frames, "width": width, "height": height, "lines": len(pairs)}
    show(result, as_json, f"wrote {out}: {frames} frames of {width}×{height}, along {len(pairs)} lines")


def _require_suffix(out: str | None, suffixes: Collection[str]) -> None:
    if out is not None and PurePath(out).suffix.lower() not in suffixes:
        raise InputError(f"{out} must end in one of {', '.join(suffixes)}")


def _require_same_length(a: str, points_a: np.ndarray, b: str, points_b: np.ndarray) -> None:
    if len(points_a) != len(points_b):
        raise InputError(f"{a} has {len(points_a)} points and {b} has {len(points_b)}: they must match line by line")


def _save_plot(out: str | None, overwrite: bool, draw: Callable[[Any], Figure]) -> None:
    """`draw` is given the module of plots, which takes a second to load."""
    if out is None:
        return
    from geomtasks.io.exports.output import new_files
    from geomtasks.io.location import Location
    from geomtasks.views import plots

    with new_files(Location.parse(out), overwrite=overwrite) as (path,):
        draw(plots).savefig(path, dpi=120)


def _rows(matrix: np.ndarray) -> str:
    return "\n".join("".join(f"{value:18.10g}" for value in row) for row in matrix.reshape(-1, matrix.shape[-1]))
