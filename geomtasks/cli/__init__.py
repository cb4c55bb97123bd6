"""The `geomtasks` command. A command's module loads only when it is needed, so that each starts quickly."""

import sys
from importlib import import_module

import typer

import geomtasks
from geomtasks.cli.output import printable
from geomtasks.errors import GeomtasksError

COMMANDS = {
    "demo": "demo",
    "match": "jobs",
    "triplets": "learning",
    "train": "learning",
    "evaluate": "learning",
    "status": "jobs",
    "report": "outputs",
    "export": "outputs",
    "mosaic": "outputs",
    "estimate": "geometry",
    "calibrate": "geometry",
    "morph": "geometry",
    "study": "study",
    "serve": "jobs",
}
"""Each command, and the module of this package that holds its function, or its Typer group, of the same name."""


def main() -> None:
    """Run the command that `sys.argv` names. A user's mistake ends it with one line on standard error."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in [name for name in COMMANDS if sys.argv[1:2] == [name]] or COMMANDS:
        command = getattr(import_module(f"{__name__}.{COMMANDS[name]}"), name)
        if isinstance(command, typer.Typer):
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
