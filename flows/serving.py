"""A Prefect server, a Dask cluster and scheduled deployments, on one machine."""

import os
import pkgutil
import shlex
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import prefect
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import EntrypointType, RunnerDeployment
from prefect.exceptions import InvalidNameError
from prefect.schedules import Cron, Interval
from pydantic import ValidationError

from geomtasks.errors import InputError
from geomtasks.jobs.local import Local
from geomtasks.jobs.match.job import warm_up
from geomtasks.settings.base import first_problem
from geomtasks.settings.serve import ScheduledJob, ServeSettings

from .server import local_server

ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
"""A run that is due while the last still works is dropped: the next one does its work."""


def serve(settings_file: str | os.PathLike[str]) -> None:
    """Serve the jobs of a settings file until Ctrl-C or SIGTERM."""
    path = Path(settings_file).absolute()
    settings = ServeSettings.read(path)
    deployments = [_deployment(path, name, job, settings) for name, job in settings.jobs.items()]
    workers = Local(settings.workers, settings.device != "cpu", partial(warm_up, "sift"), settings.dashboard_port)
    with closing(workers), local_server(settings.prefect_port) as url:
        cluster = workers.start()
        if settings.device == "cuda":
            workers.require_gpu()
        workers.wait()
        for deployment in deployments:
            deployment.parameters.setdefault("cluster", cluster.scheduler_address)
        print(f"Prefect dashboard: {url}", f"Dask dashboard: {cluster.dashboard_link}", sep="\n", flush=True)
        for name, job in settings.jobs.items():
            when = f"every {job.every}" if job.every else f"at {job.cron}" if job.cron else "when you start it"
            print(
                f"{name}: {job.job}, {when}. To run it now: PREFECT_API_URL={url}/api prefect deployment run", end=" "
            )
            print(shlex.quote(f"{job.job}/{name}"), flush=True)
        prefect.serve(*deployments, print_starting_message=False, limit=len(deployments) + 1, query_seconds=5)


def _deployment(path: Path, name: str, job: ScheduledJob, settings: ServeSettings) -> RunnerDeployment:
    flow = pkgutil.resolve_name(f"{__package__}:{job.job}_flow")
    try:
        given = flow.fn.settings.parse(**{"device": settings.device, **job.parameters(path.parent)})
        schedule: Any = Interval(job.every, timezone=job.timezone) if job.every else None
        return flow.to_deployment(
            name,
            schedule=Cron(job.cron, timezone=job.timezone) if job.cron else schedule,
            parameters=given.model_dump(mode="json", exclude_unset=True),
            concurrency_limit=ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    except ValidationError as error:
        raise InputError(f"{path}: jobs.{name}: {first_problem(error)[1]}") from None
    except (ValueError, InvalidNameError) as error:
        raise InputError(f"{path}: jobs.{name}: {str(error).removeprefix('--')}") from None
