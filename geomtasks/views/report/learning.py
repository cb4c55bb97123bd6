"""The report's pictures of triplets, training and evaluation."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from geomtasks.io.store.evaluations import read_scores, scores
from geomtasks.io.store.log import Version
from geomtasks.io.store.models import Checkpoint, checkpoints
from geomtasks.io.store.triplets import Triplets
from geomtasks.learning.corners import PATCH, corners
from geomtasks.views.report.previews import data_url

SAMPLES = 8
WORST = 4
MODELS = 12
"""The most runs, and the most scored models, to draw."""
CURVE_POINTS = 300
TRUE, PREDICTED = "#17c653", "#ff2d55"
MARGIN = 40
"""Pixels round patch A, where corners that left it are drawn."""


def learning_sections(version: Version) -> dict[str, Any]:
    """The values of the template `learning.html`."""
    triplets, runs, figures = Triplets(version), checkpoints(version), scores(version)
    drawn = list(runs.values())[:MODELS]
    ranked = dict(sorted(figures.items(), key=lambda item: item[1]["mace"]))
    return {
        "triplets": len(triplets),
        "samples": _cards(triplets, np.unique(np.linspace(0, len(triplets) - 1, SAMPLES).astype(int))[: len(triplets)]),
        "curves": [{"name": run.name, **run.summary(), "picture": _curves(run)} for run in drawn],
        "scores": ranked,
        "worst": {name: _worst(triplets, name) for name in list(ranked)[:MODELS] if name != "identity"},
        "confidences": {run.name: cards for run in drawn if (cards := _confidences(triplets, run))},
    }


def triplet_picture(patches: np.ndarray, offsets: np.ndarray, predicted: np.ndarray | None = None) -> Image.Image:
    """Patch A with the outline of where B lies, true in green and predicted in red, and patch B beside it."""
    picture = Image.new("RGB", (2 * (PATCH + MARGIN) + 4, PATCH + 2 * MARGIN), "#eef1f4")
    for patch, left in zip(patches, (MARGIN, PATCH + 2 * MARGIN + 4), strict=True):
        picture.paste(Image.fromarray(patch), (left, MARGIN))
    picture = picture.resize((2 * picture.width, 2 * picture.height))
    for moves, colour in ((offsets, TRUE), (predicted, PREDICTED)):
        if moves is not None:
            outline = 2 * (corners() + moves + MARGIN + 0.5)[[0, 1, 2, 3, 0]]
            ImageDraw.Draw(picture).line(outline.ravel().tolist(), colour, width=3)
    return picture


def _cards(triplets: Triplets, rows: np.ndarray, predicted: np.ndarray | None = None) -> list[dict[str, Any]]:
    if not len(rows):
        return []
    guesses = [None] * len(rows) if predicted is None else predicted
    return [
        {"row": row, "photo": photo, "picture": data_url(triplet_picture(patches, offsets, guess), "JPEG")}
        for row, photo, patches, offsets, guess in zip(
            rows, triplets.photo_names(rows), *triplets.read(rows), guesses, strict=True
        )
    ]


def _worst(triplets: Triplets, model: str) -> list[dict[str, Any]]:
    scored = read_scores(triplets.version, model)
    worst = np.argsort(-scored["error"], kind="stable")[:WORST]
    cards = _cards(triplets, scored["triplet"][worst], scored["predicted"][worst])
    return [
        {**card, "error": scored["error"][k], "failed": scored["failed"][k]}
        for card, k in zip(cards, worst, strict=True)
    ]


def _confidences(triplets: Triplets, run: Checkpoint) -> list[dict[str, Any]]:
    """Each triplet's four maps, laid out as its corners are, with a ring at each true offset."""
    from matplotlib import colormaps

    arrays = run.read("confidence_rows", "confidence")
    rows = arrays["confidence_rows"][:WORST]
    if not len(rows) or rows.max() >= len(triplets):
        return []
    cards, side = _cards(triplets, rows), 21 * 8
    for card, maps, offsets in zip(cards, arrays["confidence"], triplets.read(rows)[1], strict=False):
        picture = Image.new("RGB", (2 * side + 4, 2 * side + 4), "white")
        for origin, confidence, offset in zip(corners(side + 5).astype(int), maps, offsets, strict=True):
            colours = Image.fromarray(colormaps["magma"](confidence / confidence.max(), bytes=True))
            colours = colours.resize((side, side), Image.Resampling.NEAREST)
            true = side / 2 * (1 + offset / run.segment.attributes["reach"])
            ImageDraw.Draw(colours).circle(true.tolist(), 7, outline=TRUE, width=3)
            picture.paste(colours, tuple(origin.tolist()))
        card["maps"] = data_url(picture, "PNG")
    return cards


def _curves(run: Checkpoint) -> str:
    from matplotlib.figure import Figure

    arrays = run.read("loss", "validation")
    parts = np.array_split(arrays["loss"], min(CURVE_POINTS, len(arrays["loss"])))
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    loss, validation = figure.subplots(1, 2, sharex=True)
    loss.plot(np.cumsum([len(part) for part in parts]), [part.mean() for part in parts], ".-", markersize=2)
    loss.set(xlabel="step", title="training loss")
    validation.plot(*arrays["validation"].T, "o-", color="tab:orange", markersize=3)
    validation.set(xlabel="step", title="MACE on held-out photos, px", ylim=(0, None))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
