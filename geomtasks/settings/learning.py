"""The settings of the triplets, train and evaluate jobs."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from geomtasks.learning.schedules import Kind, default_schedule
from geomtasks.settings.base import CollectionSettings, JobSettings, Patterns, Stored, Where

PHOTO_SIZES = {"train": (320, 240), "test": (640, 480)}
PATCH_SIZES = {"train": 128, "test": 256}
MOST_TRIPLETS = 50_000_000
"""Nine times what the paper's training sees, and most of a terabyte."""
SHIPPED = "shipped"
BASELINES = ("identity", "orb", "sift")

_TRIPLETS, _TRAINING = Stored("triplets"), Stored("training")
_SCHEDULE = ("model", "from_scratch")
"""The settings that choose a training recipe."""


class TripletSettings(CollectionSettings):
    """Cut HomographyNet triplets from photos: two patches, and the offsets of one's corners in the other."""

    count: int | None = Field(None, ge=1, le=MOST_TRIPLETS, description="Triplets that the store should hold.")
    per_image: int | None = Field(None, ge=1, le=MOST_TRIPLETS, description="Triplets for each photo, not a count.")
    recipe: Annotated[Literal["train", "test"], _TRIPLETS] = Field(
        "train", description="The paper's: train cuts 128 px from 320×240, and test 256 px from 640×480."
    )
    patch: Annotated[int | None, Stored("triplets", ("recipe",))] = Field(
        None, ge=16, description="Side of the square that is cut, if not the recipe's. It is stored at 128 px."
    )
    rho: Annotated[float | None, Stored("triplets", ("recipe", "patch"))] = Field(
        None, ge=0, le=1000, description="Most pixels that a corner moves in x and in y, if not a quarter of the patch."
    )
    blur: Annotated[float, _TRIPLETS] = Field(0, ge=0, le=32, description="Longest motion blur, in pixels.")
    gain: Annotated[float, _TRIPLETS] = Field(0, ge=0, lt=1, description="Lighting: multiply by 1 ± up to this.")
    bias: Annotated[float, _TRIPLETS] = Field(0, ge=0, le=255, description="Lighting: add ± up to this many levels.")
    occlusion: Annotated[int, _TRIPLETS] = Field(0, ge=0, le=127, description="Side of a square occluder, in pixels.")
    noise: Annotated[float, _TRIPLETS] = Field(0, ge=0, le=255, description="Sensor noise's σ, in grey levels.")
    clean_share: Annotated[float, _TRIPLETS] = Field(0, ge=0, le=1, description="Share to leave without those faults.")
    seed: Annotated[int, _TRIPLETS] = Field(0, ge=0, description="Seed of the triplets' random streams.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.count and self.per_image:
            raise ValueError("give --count or --per-image, not both")
        _imply(self, patch=PATCH_SIZES[self.recipe])
        _imply(self, rho=(self.patch or 0) / 4)
        return self


class TrainSettings(JobSettings):
    """Train a network on a store's triplets, or go on with a run that stopped."""

    model: Annotated[Kind, _TRAINING] = Field("iterative", description="One of the paper's two networks, or our own.")
    name: str | None = Field(None, min_length=1, max_length=100, description="The run's name, if not the model's.")
    steps: Annotated[int | None, Stored(follows=_SCHEDULE)] = Field(
        None, ge=1, le=10_000_000, description="Steps to reach in all, if not the model's recipe's."
    )
    from_scratch: Annotated[bool, _TRAINING] = Field(
        False, description="Start iterative from random weights, instead of fine-tuning the shipped ones."
    )
    fresh: Annotated[bool, _TRAINING] = Field(
        False, description="Make new triplets from the store's photos at every step, instead of reading its triplets."
    )
    batch: Annotated[int | None, Stored("training", _SCHEDULE)] = Field(
        None, ge=1, le=4096, description="Triplets in a step, over all workers, if not the recipe's."
    )
    rate: Annotated[float | None, Stored("training", _SCHEDULE)] = Field(
        None, gt=0, le=1e30, description="Highest learning rate, if not the recipe's."
    )
    seed: Annotated[int, _TRAINING] = Field(0, ge=0, lt=2**63, description="Seed of the first weights and the batches.")

    @property
    def run_name(self) -> str:
        return self.name or self.model

    @field_validator("name")
    @classmethod
    def _free(cls, name: str | None) -> str | None:
        if name in (SHIPPED, *BASELINES):
            raise ValueError(f"{name} is the name of a built-in model")
        return name

    @model_validator(mode="after")
    def _complete(self) -> Self:
        schedule = default_schedule(self.model, self.from_scratch)
        _imply(self, steps=schedule.steps, batch=schedule.batch, rate=schedule.rate)
        return self


class EvaluateSettings(JobSettings):
    """Score models and baselines on those of a store's triplets whose photos none of them was trained on."""

    model: Patterns = Field(
        [], description=f"A run's name, {SHIPPED}, {', '.join(BASELINES)}. Repeat it for several; by default all."
    )
    runs_from: Where | None = Field(None, description="The store that holds the runs, if not this one.")
    count: int | None = Field(None, ge=1, description="Score only the first so many of those triplets.")


class LearnSettings(JobSettings):
    """Make triplets, train on them, and evaluate."""

    images: Where = Field(description=CollectionSettings.model_fields["images"].description)
    triplets: dict[str, Any] = Field({}, description="The triplets job's own settings, as {'count': 10000}.")
    train: dict[str, Any] = Field({}, description="The train job's.")
    evaluate: dict[str, Any] = Field({}, description="The evaluate job's.")

    def jobs(self) -> tuple[TripletSettings, TrainSettings, EvaluateSettings]:
        shared = self.model_dump(include=set(JobSettings.model_fields), exclude_unset=True)
        return (
            TripletSettings.parse(**{**shared, "images": self.images, **self.triplets}),
            TrainSettings.parse(**{**shared, **self.train}),
            EvaluateSettings.parse(**{**shared, **self.evaluate}),
        )

    @model_validator(mode="after")
    def _check_jobs(self) -> Self:
        self.jobs()  # Now, so that a mistake in the last does not show only after hours of training.
        return self


def _imply(settings: JobSettings, **values: Any) -> None:
    """Fill omitted settings that follow from others. They still count as omitted."""
    settings.__dict__.update({name: value for name, value in values.items() if getattr(settings, name) is None})
