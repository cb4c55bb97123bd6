"""The match job's settings."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from geomtasks.io.location import Location
from geomtasks.settings import DEFAULT_MAX_SIZE
from geomtasks.settings.base import CollectionSettings, Stored, Where

PAIR_METHODS = ("auto", "exhaustive", "sequential", "gps", "retrieval")


class MatchSettings(CollectionSettings):
    """Find features, choose pairs, match them, and estimate each pair's F and H."""

    pairs: Annotated[Where, Stored()] = Field("auto", description=f"{', '.join(PAIR_METHODS)}, or a file of pairs.")
    neighbours: Annotated[int, Stored()] = Field(
        10, ge=1, le=1000, description="Partners to try for each image, where pairs are not exhaustive."
    )
    features: Annotated[Literal["sift", "orb"], Stored("features")] = Field("sift", description="Kind of feature.")
    max_features: Annotated[int, Stored("features")] = Field(
        4096, ge=1, le=65_535, description="Most keypoints to keep in an image."
    )
    max_size: Annotated[int, Stored("features")] = Field(
        DEFAULT_MAX_SIZE, ge=32, le=16_384, description="Larger images are reduced to this many pixels on a side."
    )
    masks: Annotated[Where, Stored()] = Field(
        "", description="Folder of masks, named as a/b.jpg.png for a/b.jpg. No keypoint lies on black."
    )
    guided: Annotated[bool, Stored("pairs")] = Field(True, description="Search for more matches once F or H is known.")
    triangles: Annotated[bool, Stored()] = Field(True, description="Set aside pairs that third images contradict.")
    seed: Annotated[int, Stored("pairs")] = Field(0, ge=0, description="Seed of RANSAC's random streams.")

    @field_validator("pairs", "masks")
    @classmethod
    def _absolute(cls, where: str) -> str:
        """The store remembers these, for runs from any folder."""
        return where if where in PAIR_METHODS else Location.parse(where).url if where else where
