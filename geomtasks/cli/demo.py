"""The `demo` command."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from geomtasks.cli.output import Json, show
from geomtasks.errors import InputError
from geomtasks.settings.prefect import keep_off_the_terminal

_OWN_FILES = {"photos", "store.zarr", "report.html", ".DS_Store"}


def demo(
    folder: Annotated[Path, typer.Argument(help="Where the photos and results go.")] = Path("geomtasks-demo"),
    as_json: Json = False,
) -> None:
    """Run the whole product on bundled photos, through Prefect."""
    import geomtasks
    from geomtasks.jobs.local import Local
    from geomtasks.jobs.match.job import warm_up

    if folder.exists() and not set(os.listdir(folder)) <= _OWN_FILES:
        raise InputError(f"{folder} holds other files: name a new folder for the demo")
    keep_off_the_terminal()
    with closing(Local(None, True, partial(warm_up, "sift"))) as local:  # The kernels compile while Prefect starts.
        from geomtasks.flows.demo import demo_flow
        from geomtasks.flows.job_flow import run_flow

        summaries = run_flow(demo_flow, folder=str(folder.absolute()), cluster=local.start().scheduler_address)
    lines = [getattr(geomtasks, f"run_{job}").text(summary) for job, summary in summaries.items()]
    report = str(folder.absolute() / "report.html")
    show({**summaries, "report": report}, as_json, "\n".join([*lines, f"report: {report}"]))
