"""The Prefect server that flows report to, and starting one on this machine."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, get_current_settings, temporary_settings

from geomtasks.errors import GeomtasksError, InputError
from geomtasks.jobs.supervisor import LOOPBACK

START_SECONDS = 180
STOP_SECONDS = 10
_UNTIL_INPUT_CLOSES = 'exec 3<&0; (read _ <&3; kill 0) & exec "$@"'
"""Runs a command until standard input closes, so that it does not outlive a parent that is killed."""


def configured_url() -> str | None:
    return get_current_settings().api.url


@contextmanager
def local_server(port: int) -> Iterator[str]:
    """Run a Prefect server on loopback, and have flows use it meanwhile. Yields its address."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise InputError(f"prefect_port: cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    url = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-P", "-m", "prefect", "server", "start", "--host", LOOPBACK, "--port", str(port)]
    server = subprocess.Popen(
        ["sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env={**os.environ, "PREFECT_API_URL": f"{url}/api"},
        start_new_session=True,  # It must outlast Ctrl-C, to hear that the schedules are paused.
    )
    try:
        _wait_until_healthy(server, url)
        with temporary_settings({PREFECT_API_URL: f"{url}/api", PREFECT_UI_URL: url}):
            yield url
    finally:
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def _wait_until_healthy(server: subprocess.Popen[bytes], url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if client.get(f"{url}/api/health").is_success:
                    return
            time.sleep(0.1)
    raise GeomtasksError("the Prefect server did not start")
