"""Prefect flows, one for each job, and `serve`. The public names are listed in `__init__.pyi`."""

import os

import lazy_loader

# Prefect reads these when it is imported, and otherwise reports telemetry.
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("DO_NOT_TRACK", "1")
# The default of 20 s is too short for a temporary server's first start on a busy machine.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
