"""The `export`, `report` and `mosaic` commands."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import geomtasks
from geomtasks.cli.output import Json, show

if TYPE_CHECKING:
    from geomtasks.io.exports.output import Exported

StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A path or an s3:// URL.")]
Folder = Annotated[str, typer.Argument(metavar="OUT", help="The folder to write into.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output that exists.")]

export = typer.Typer(help="Write a store's results in another tool's format.", rich_markup_mode=None)


@export.command()
def colmap(
    store: StoreArgument,
    out: Annotated[str, typer.Argument(metavar="OUT", help="The database file to write.")],
    calibration: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own cameras, as in COLMAP's cameras.txt.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """A database for COLMAP's incremental and global mappers."""
    _show(geomtasks.export_colmap(store, out, calibration=calibration, overwrite=overwrite), as_json)


@export.command()
def hloc(store: StoreArgument, out: Folder, overwrite: Overwrite = False, as_json: Json = False) -> None:
    """hloc's features.h5, matches.h5 and pairs.txt."""
    _show(geomtasks.export_hloc(store, out, overwrite=overwrite), as_json)


@export.command()
def csv(store: StoreArgument, out: Folder, overwrite: Overwrite = False, as_json: Json = False) -> None:
    """images.csv, pairs.csv and matches.csv."""
    _show(geomtasks.export_csv(store, out, overwrite=overwrite), as_json)


def report(
    store: StoreArgument,
    out: Annotated[str, typer.Argument(metavar="OUT.html", help="The page to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a file that is not a report.")] = False,
    as_json: Json = False,
) -> None:
    """Write one self-contained page about a store."""
    written = geomtasks.write_report(store, out, overwrite=overwrite)
    show({"file": written}, as_json, f"Wrote {written}")


def mosaic(
    images: Annotated[str, typer.Argument(metavar="IMAGES", help="A folder of photos, or a store.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="The JPEG, PNG, TIFF or WebP file to write.")],
    projection: Annotated[
        Literal["auto", "plane", "cylinder", "sphere"], typer.Option(help="auto takes the first that the view fits.")
    ] = "auto",
    max_size: Annotated[int, typer.Option(help="Most pixels along the mosaic's longer side.")] = 10_000,
    model: Annotated[
        str | None, typer.Option(help="Chain video frames with a network: shipped, or a training run's name.")
    ] = None,
    model_store: Annotated[str | None, typer.Option(metavar="STORE", help="The store of that training run.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Join overlapping photos into one picture."""
    made = geomtasks.mosaic(
        images, out, projection=projection, max_size=max_size, model=model, model_store=model_store, overwrite=overwrite
    )
    height, width = made.covered.shape
    left_out = [{"name": name, "reason": reason} for name, reason in made.left_out.items()]
    result = {"file": out, "width": width, "height": height, "projection": made.projection}
    lines = [f"Wrote {out}: {len(made.used)} photos on a {made.projection}, {width} × {height} pixels"]
    lines += [f"Left out {name}: {reason}" for name, reason in made.left_out.items()]
    show({**result, "used": made.used, "left_out": left_out}, as_json, "\n".join(lines))


def _show(exported: Exported, as_json: bool) -> None:
    for warning in exported.warnings:
        print("warning:", warning, file=sys.stderr)
    text = f"Wrote {exported.images:,} images and {exported.pairs:,} verified pairs to {', '.join(exported.files)}"
    show(asdict(exported), as_json, text)
