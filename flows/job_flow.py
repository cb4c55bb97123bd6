"""Turning a job into a Prefect flow: its settings are the parameters, and its stages are the tasks."""

import html
import inspect
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
from prefect import Flow, flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from geomtasks.errors import GeomtasksError, StoreBusyError
from geomtasks.jobs.job import Job, Summary
from geomtasks.settings.base import JobSettings

from .server import configured_url

BUSY_SECONDS = 5


def job_flow(job: Job[Any], module: str) -> Flow[..., Summary]:
    """The flow of a job. It must be assigned to `<name>_flow` in `module`, where deployments look for it."""

    def run(*args: Any, **given: Any) -> Summary:
        settings = job.settings.parse(*args, **given)
        artifact: Any = create_progress_artifact(0.0, description="starting")

        def observe(line: str, share: float) -> None:
            with suppress(httpx.HTTPError):  # The work matters more than its progress bar.
                update_progress_artifact(artifact, 100 * share, description=line)

        while True:
            try:
                summary = job.execute(settings, _as_task, observe)
                break
            except StoreBusyError as busy:
                if not deployment.id:
                    raise
                observe(f"waiting: {busy}", 0.0)  # Two schedules on one store take turns, so that neither starves.
                time.sleep(BUSY_SECONDS)
        observe("finished", 1.0)
        get_run_logger().info("%s", job.text(summary))
        create_markdown_artifact(_preformatted(job.text(summary)), key=f"{job.name}-summary")
        return summary

    return settings_flow(run, job.name, job.settings, module)


def settings_flow(
    run: Callable[..., Summary], name: str, settings: type[JobSettings], module: str
) -> Flow[..., Summary]:
    """`run` as the flow `<name>_flow` of `module`, with the settings as its parameters and as `.fn.settings`."""
    vars(run).update(__signature__=inspect.Signature(settings.parameters()), settings=settings)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in settings.parameters()}
    run.__name__ = run.__qualname__ = f"{name}_flow"
    run.__module__, run.__doc__ = module, settings.__doc__
    return flow(name=name, validate_parameters=False, persist_result=False)(run)


def run_flow(flow: Flow[..., Summary], **parameters: Any) -> Summary:
    """Run a flow for a command, which reports a server that is down in one line."""
    try:
        return flow(**parameters)
    except (httpx.HTTPError, RuntimeError) as error:
        if not any(isinstance(cause, httpx.HTTPError) for cause in (error, error.__cause__)):
            raise
        address = re.sub(r"//[^/]*@", "//", configured_url() or "its temporary address")
        raise GeomtasksError(f"the Prefect server at {address} does not answer, or refuses the run") from None


def _as_task(name: str, stage: Callable[[], None]) -> None:
    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
    def run_stage() -> None:
        stage()

    run_stage()


def _preformatted(text: str) -> str:
    """Markdown that shows text, such as file names, as it is."""
    return f"<pre>{html.escape(text)}</pre>"
