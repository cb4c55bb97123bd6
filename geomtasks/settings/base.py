"""What every job's settings share, and how a model becomes a function's signature."""

import inspect
import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from geomtasks.errors import InputError


@dataclass(frozen=True)
class Stored:
    """Marks a setting that the store remembers, so that an omitted one takes the store's value.

    With a `stage`, it shapes that stage's results, and only `recompute` may change it. Without, it changes freely.
    """

    stage: str | None = None
    follows: tuple[str, ...] = ()
    """Settings that its default depends on. When one of them changes, an omitted value takes the new default."""


Where = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
"""A path or an s3:// URL."""
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Device = Literal["auto", "cpu", "cuda"]


class JobSettings(BaseModel):
    """Where a job runs and what it may do to its store. None of these shapes a result."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    store: Where = Field(description="The Zarr store: a path or an s3:// URL.")
    workers: int | None = Field(None, ge=1, le=1024, description="Local workers; by default one for each core.")
    cluster: str | None = Field(None, description="Address of a Dask scheduler, in place of a local cluster.")
    device: Device = Field("auto", description="Where dense work runs; auto uses GPU workers if there are any.")
    wait_for_workers: float = Field(10, ge=0, description="Seconds to wait for the cluster's first (GPU) worker.")
    recompute: bool = Field(False, description="Accept changed settings, and redo the stages that they shape.")
    verify: bool = Field(False, description="Check every file of the store, and recompute what is damaged.")
    dry_run: bool = Field(False, description="Say what work is pending, and change nothing.")

    @classmethod
    def parse(cls, *args: Any, **given: Any) -> Self:
        """Settings from a call's arguments, where None means omitted. A wrong one raises InputError."""
        positional = [p.name for p in cls.parameters() if p.default is p.empty]
        if len(args) > len(positional) or set(given) & set(positional[: len(args)]):
            raise InputError(f"expected {' and '.join(positional)}, and then settings by name")
        given |= zip(positional, args, strict=False)
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            where, cause = first_problem(error)
            raise InputError(f"{flag(where[0])}: {cause}" if where else cause) from None

    @classmethod
    def stored(cls) -> dict[str, Stored]:
        """The settings that the store remembers."""
        return {name: m for name, field in cls.model_fields.items() for m in field.metadata if isinstance(m, Stored)}

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        """The settings as a signature: the required ones with `store` last, the job's own, then the shared ones.

        A stored setting defaults to None here, so that leaving it out differs from giving its default.
        """
        required, optional, stored = [], [], cls.stored()
        for name in sorted(cls.model_fields, key=lambda name: name in JobSettings.model_fields):
            field = cls.model_fields[name]
            kind: Any = field.annotation
            if field.is_required():
                required.append(inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind))
                continue
            default = None if name in stored else field.default
            kind = kind | None if default is None and type(None) not in get_args(kind) else kind
            optional.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        return required + optional


class CollectionSettings(JobSettings):
    """Settings of a job that reads a collection of images."""

    images: Where = Field(description="The images: a folder or an s3:// URL, searched recursively.")
    include: Annotated[Patterns, Stored()] = Field([], description="Use only names that match a pattern, as 'day1/*'.")
    exclude: Annotated[Patterns, Stored()] = Field([], description="Leave out names that match a pattern.")
    allow_removal: bool = Field(False, description="Go on although over half of the store's images are gone.")


def first_problem(error: ValidationError) -> tuple[list[str], str]:
    """Which setting is wrong, as the keys that lead to it, and why."""
    first = error.errors()[0]
    cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    cause = cause.removeprefix("Value error, ")
    return list(map(str, first["loc"])), cause[0].lower() + cause[1:]


def flag(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + name.replace("_", "-")
