"""The `triplets`, `train` and `evaluate` commands."""

from geomtasks.cli.job_command import job_command
from geomtasks.settings.learning import EvaluateSettings, TrainSettings, TripletSettings

triplets = job_command(TripletSettings, "triplets")
train = job_command(TrainSettings, "train")
evaluate = job_command(EvaluateSettings, "evaluate")
