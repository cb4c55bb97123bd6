"""The match job as a flow."""

from geomtasks.jobs.match.job import run_match

from .job_flow import job_flow

match_flow = job_flow(run_match, __name__)
