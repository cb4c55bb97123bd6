"""Each kind of network's training recipe. A rate depends on the step alone, so a run can be extended at any time."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["regression", "classification", "iterative"]

WARM_UP_STEPS = 50
FINAL_SHARE = 0.02
"""The share of its rate that `iterative` ends on, and keeps if it is trained further."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    stepped: bool = False
    """Whether the rate falls tenfold at each third, as in the paper, or steadily over the last quarter."""

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        if self.stepped:
            return self.rate / 10 ** min(3 * step // self.steps, 2)
        return self.rate * min((step + 1) / WARM_UP_STEPS, 1, max(4 * (1 - step / self.steps), FINAL_SHARE))


PAPER = Schedule(steps=90_000, batch=64, rate=0.005, stepped=True)
FROM_SCRATCH = Schedule(steps=6_000, batch=16, rate=0.003)
FINE_TUNING = Schedule(steps=1_000, batch=16, rate=0.0002)


def default_schedule(kind: Kind, from_scratch: bool) -> Schedule:
    return PAPER if kind != "iterative" else FROM_SCRATCH if from_scratch else FINE_TUNING
