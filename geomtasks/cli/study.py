"""The `study` command."""

from geomtasks.cli.job_command import job_command
from geomtasks.settings.study import StudySettings

study = job_command(StudySettings, "study")
