"""The `match`, `status` and `serve` commands."""

from pathlib import Path
from typing import Annotated

import typer

from geomtasks.cli.job_command import job_command
from geomtasks.cli.output import Json, show
from geomtasks.settings.match import MatchSettings

match = job_command(MatchSettings, "match")


def status(store: Annotated[str, typer.Argument(help="A path or an s3:// URL.")], as_json: Json = False) -> None:
    """Say what is done, pending and skipped in a store."""
    import geomtasks
    from geomtasks.io.store.status import status_text

    state = geomtasks.open(store).status()
    show(state, as_json, status_text(state))


def serve(settings: Annotated[Path, typer.Argument(help="A TOML file of jobs.")] = Path("geomtasks.toml")) -> None:
    """Run a Prefect server, a Dask cluster and scheduled jobs on this machine."""
    from geomtasks.flows.serving import serve

    serve(settings)
