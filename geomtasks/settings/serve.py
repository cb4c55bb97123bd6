"""The settings file of `geomtasks serve`."""

import os
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from geomtasks.errors import InputError
from geomtasks.settings.base import Device, first_problem
from geomtasks.settings.match import PAIR_METHODS

LARGEST_FILE = 1_000_000
"""Bytes: room for thousands of jobs."""
SHORTEST_INTERVAL = timedelta(seconds=10)
_PATHS = ("images", "store", "masks", "pairs", "runs_from")


class ScheduledJob(BaseModel):
    """When one job runs. Every other key is a setting of that job."""

    model_config = ConfigDict(extra="allow")

    job: Literal["match", "triplets", "train", "evaluate", "learn", "study"] = "match"
    every: timedelta | None = None
    cron: str | None = None
    timezone: str = "UTC"

    @field_validator("every", mode="before")
    @classmethod
    def _duration(cls, value: Any) -> timedelta:
        import pandas as pd

        text = str(value).strip()
        duration = pd.Timedelta(text + "s" if text.replace(".", "", 1).isdecimal() else text)
        if not duration >= SHORTEST_INTERVAL:
            raise ValueError("give a time of 10 s or more, such as '90s', '10min', '2h' or '1 day'")
        return duration.to_pytimedelta()

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.every and self.cron:
            raise ValueError("give every or cron, not both")
        return self

    def parameters(self, folder: Path) -> dict[str, Any]:
        """The job's settings, with each relative path taken from `folder`."""

        def resolved(name: str, value: Any) -> Any:
            is_path = name in _PATHS and isinstance(value, str) and value not in ("", *PAIR_METHODS)
            return str(folder / os.path.expanduser(value)) if is_path and "://" not in value else value

        return {name: resolved(name, value) for name, value in (self.model_extra or {}).items()}


class ServeSettings(BaseModel):
    """The machine's cluster and ports, and the jobs by name."""

    model_config = ConfigDict(extra="forbid")

    workers: int | None = Field(None, ge=1, le=1024)
    device: Device = "auto"
    prefect_port: int = Field(4200, ge=1, le=65_535)
    dashboard_port: int = Field(8787, ge=1, le=65_535)
    jobs: dict[str, ScheduledJob] = Field(min_length=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file. Its keys may be spelt as the flags are, with hyphens."""
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise ValueError(f"it is over {LARGEST_FILE:,} bytes")
            tables = tomllib.loads(path.read_text("utf-8-sig"))
            jobs = tables.get("jobs")
            if isinstance(jobs, dict):
                tables["jobs"] = {name: _underscored(job) for name, job in jobs.items()}
            return cls(**_underscored(tables))
        except ValidationError as error:
            where, cause = first_problem(error)
            raise InputError(f"{path}: {'.'.join(where)}: {cause}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text, as TOML must be") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _underscored(table: Any) -> Any:
    return {key.replace("-", "_"): value for key, value in table.items()} if isinstance(table, dict) else table
