"""The parameter study as a flow."""

from geomtasks.jobs.study import run_study

from .job_flow import job_flow

study_flow = job_flow(run_study, __name__)
