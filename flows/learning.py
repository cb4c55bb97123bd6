"""The triplets, train and evaluate jobs as flows, and one flow that runs all three."""

from typing import Any

from geomtasks.jobs.evaluate.job import run_evaluate
from geomtasks.jobs.job import Summary
from geomtasks.jobs.train.job import run_train
from geomtasks.jobs.triplets.job import run_triplets
from geomtasks.settings.learning import LearnSettings

from .job_flow import job_flow, settings_flow

triplets_flow = job_flow(run_triplets, __name__)
train_flow = job_flow(run_train, __name__)
evaluate_flow = job_flow(run_evaluate, __name__)


def _learn(*args: Any, **given: Any) -> Summary:
    """Make triplets, train on them, and evaluate. Returns each job's summary under its name."""
    jobs = zip((triplets_flow, train_flow, evaluate_flow), LearnSettings.parse(*args, **given).jobs(), strict=True)
    return {job.name: job(**settings.model_dump(exclude_unset=True)) for job, settings in jobs}


learn_flow = settings_flow(_learn, "learn", LearnSettings, __name__)
