"""Checking every file of a store, and forgetting what is damaged so that the stages compute it again."""

from collections.abc import Callable, Sequence
from functools import partial

from geomtasks.io.store.repair import drop_segments, referenced_segments, repair_index
from geomtasks.io.store.segments import Segment
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.progress import say
from geomtasks.jobs.run import Run
from geomtasks.settings.base import JobSettings


def verify_store[S: JobSettings](run: Run[S], repair: Callable[[Run[S]], None] | None) -> None:
    if repair_index(run.writer):
        say("rebuilt the store's index from what could be read")
    segments = referenced_segments(run.version)
    work = Work("verify", "segments", len(segments), lambda span: partial(_damaged, segments[span]), seconds_each=0.05)
    damaged = [segment for done in run.fan_out(work) for _, found in done for segment in found]
    for segment in damaged:
        say(f"{segment.location} is damaged: its results will be computed again")
    drop_segments(run.writer, damaged)
    if repair:
        repair(run)


def _damaged(segments: Sequence[Segment]) -> list[Segment]:
    return [segment for segment in segments if not segment.is_intact()]
