"""Prefect flows, one for each job."""
