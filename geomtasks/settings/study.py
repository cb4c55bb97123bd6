"""The parameter study's settings."""

import math

from pydantic import Field, ValidationInfo, field_validator

from geomtasks.settings.base import JobSettings, Where

LIMITS = {"iterations": (1, 1e6), "threshold": (1e-6, 1e6), "sample_size": (8, 1000), "normalisation": (0, 1e6)}
"""The settings that are swept, and the range of each."""


class StudySettings(JobSettings):
    """Run the textbook RANSAC for F with every combination of these settings, on the raw matches of a store's pairs."""

    iterations: list[int] = Field([1200, 2500, 5000], min_length=1, description="Samples to draw. Repeat the flag.")
    threshold: list[float] = Field(
        [0.5, 1.0, 2.0], min_length=1, description="Sampson distance of an inlier, in pixels."
    )
    sample_size: list[int] = Field([8, 12, 20], min_length=1, description="Matches in a sample.")
    normalisation: list[float] = Field(
        [0.0, 1.0, math.sqrt(2)], min_length=1, description="Mean distance to scale points to; 0 leaves them in pixels."
    )
    count: int = Field(8, ge=1, le=10_000, description="Most pairs to study, spread from the weakest to the strongest.")
    checks: Where = Field(
        "", description="Folder of check points: a/check.txt holds x0 y0 x1 y1 for the two images in a/."
    )
    seed: int = Field(0, ge=0, description="Seed of RANSAC's random streams.")

    @field_validator(*LIMITS)
    @classmethod
    def _in_range(cls, values: list[float], field: ValidationInfo) -> list[float]:
        low, high = LIMITS[str(field.field_name)]
        if not all(low <= value <= high for value in values):
            raise ValueError(f"each value must be from {low:g} to {high:,.0f}")
        return sorted(set(values))
