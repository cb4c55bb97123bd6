"""The Prefect server that flows report to."""

from prefect.settings import get_current_settings


def configured_url() -> str | None:
    return get_current_settings().api.url
