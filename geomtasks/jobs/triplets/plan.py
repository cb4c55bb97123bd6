"""The stage that decides which photo each new row comes from.

Photos take turns, each giving 1, 1, 2, 4, 8 and 16 triplets, and then 32 at a turn. So a small set is spread over the
photos, a large one reads each photo seldom, and a set that grew in steps equals one made at once.
"""

import numpy as np

from geomtasks.io.store.photos import PHOTOS
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.triplets import BLOCK_ROWS, PLAN
from geomtasks.jobs.triplets.inputs import TripletRun, read_inputs
from geomtasks.jobs.triplets.photos import survey


def plan_triplets(run: TripletRun) -> None:
    """Commit the plan of the rows that are wanted."""
    inputs, photos = run.once(read_inputs), survey(run, run.version.read(PHOTOS)).ready
    run.commit({PLAN.name: further_runs(run.version.read(PLAN), photos, inputs.count, inputs.per_image)})


def further_runs(plan: Rows, photos: np.ndarray, count: int | None, per_image: int | None) -> Rows:
    """The runs to add so that the plan has `count` rows, or `per_image` of each photo. Photos that lag go first."""
    made, first = made_from(plan, photos), planned_rows(plan)
    left = count - first if count else int(np.maximum((per_image or 0) - made, 0).sum())
    turns = [PLAN.rows()]
    while left > 0:
        fewest = int(made.min())
        goal = 1 << fewest.bit_length() if fewest < BLOCK_ROWS else (fewest // BLOCK_ROWS + 1) * BLOCK_ROWS
        wanted = np.maximum(min(goal, per_image or goal) - made, 0)
        ends = np.minimum(wanted.cumsum(), left)
        lengths = np.diff(ends, prepend=0)
        turn = Rows({"key": first + ends - lengths, "photo": photos, "ordinal": made, "length": lengths})
        turns.append(turn.take(lengths > 0))
        made, first, left = made + lengths, first + int(ends[-1]), left - int(ends[-1])
    return Rows.merge(turns)


def planned_rows(plan: Rows) -> int:
    return int(plan["length"].sum())


def made_from(plan: Rows, photos: np.ndarray) -> np.ndarray:
    """How many of the plan's rows come from each of these photos."""
    keys, which = np.unique(np.concatenate([photos, plan["photo"]]), return_inverse=True)
    totals = np.bincount(which[len(photos) :], plan["length"], len(keys))
    return totals[which[: len(photos)]].astype(np.int64)
