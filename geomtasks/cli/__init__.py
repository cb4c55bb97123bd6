"""The `geomtasks` command. A command's module loads only when it is needed, so that each starts quickly."""

import atexit
import gc
import sys
from importlib import import_module

import typer

import geomtasks
from geomtasks.cli.output import printable
from geomtasks.errors import GeomtasksError

YOUNG_OBJECTS = 100_000
"""New objects between two runs of the garbage collector."""
COMMANDS = {
    "demo": ("demo", "Run the whole product on bundled photos."),
    "match": ("jobs", "Find which images overlap, their matches, F and H."),
    "status": ("jobs", "Say what is done, pending and skipped in a store."),
    "report": ("outputs", "Write one self-contained page about a store."),
    "export": ("outputs", "Write a store's results for COLMAP, for hloc, or as CSV."),
    "triplets": ("learning", "Cut HomographyNet training data from photos."),
    "train": ("learning", "Train a network on a store's triplets."),
    "evaluate": ("learning", "Score models and baselines on a store's triplets."),
    "estimate": ("geometry", "Estimate one model from two images or two point files."),
    "calibrate": ("geometry", "Find a camera from points in 2D and 3D."),
    "study": ("study", "Sweep the textbook RANSAC's settings over a store's pairs."),
    "mosaic": ("outputs", "Join overlapping photos into one picture."),
    "morph": ("geometry", "Morph one image into another along pairs of lines."),
    "serve": ("jobs", "Run Prefect, Dask and scheduled jobs on this machine."),
}
"""For each command, the module here that holds its function or Typer group of the same name, and its line of help."""


def main() -> None:
    """Run the command that `sys.argv` names. A user's mistake ends it with one line on standard error."""
    # Imports make many objects and no garbage. Searching them, then and at exit, would take a fifth of a short job.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name, (module, summary) in COMMANDS.items():
        if name not in sys.argv:
            app.command(name, help=summary)(lambda: None)  # Only listed.
        elif isinstance(command := getattr(import_module(f"{__name__}.{module}"), name), typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="geomtasks", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except (GeomtasksError, OSError) as error:
        _fail(str(error), 1)
    except typer.Abort:
        _fail("interrupted", 130)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"geomtasks {geomtasks.__version__}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Find how the images of a collection relate, and learn homographies from them."""


def _fail(message: str, status: int) -> None:
    print("error:", printable(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(status)
