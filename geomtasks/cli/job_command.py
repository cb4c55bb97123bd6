"""Turning a job's settings into a command."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Annotated, Any

import typer

from geomtasks.cli.output import Json, show
from geomtasks.settings.base import JobSettings, flag
from geomtasks.settings.prefect import keep_off_the_terminal, server_is_configured

_Prefect = Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow, even with no server configured.")]


def job_command(settings: type[JobSettings], name: str) -> Callable[..., None]:
    """The command that runs `geomtasks.run_<name>`, or `geomtasks.flows.<name>_flow`, with a flag for each setting."""

    def command(as_json: bool, prefect: bool, **given: Any) -> None:
        job = pkgutil.resolve_name(f"geomtasks:run_{name}")
        parsed = settings.parse(**given)
        keep_off_the_terminal()
        if not parsed.dry_run and (prefect or server_is_configured()):
            from geomtasks.flows.job_flow import run_flow

            summary = run_flow(
                pkgutil.resolve_name(f"geomtasks.flows:{name}_flow"), **parsed.model_dump(exclude_unset=True)
            )
        else:
            summary = job.execute(parsed)
        show(summary, as_json, job.text(summary))

    parameters = [_as_flag(settings, parameter) for parameter in settings.parameters()]
    for extra, kind in {"prefect": _Prefect, "as_json": Json}.items():
        parameters.append(inspect.Parameter(extra, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=kind))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = settings.__doc__
    return command


def _as_flag(settings: type[JobSettings], parameter: inspect.Parameter) -> inspect.Parameter:
    field = settings.model_fields[parameter.name]
    if field.is_required():
        described: Any = typer.Argument(help=field.description)
    else:
        name = flag(parameter.name)
        stored = parameter.name in settings.stored()
        described = typer.Option(
            f"{name}/--no-{name[2:]}" if field.annotation is bool and (stored or field.default) else name,
            help=field.description,
            show_default=f"the store's, or {field.default}" if stored and field.default else bool(field.default),
        )
    return parameter.replace(annotation=Annotated[parameter.annotation, described])
