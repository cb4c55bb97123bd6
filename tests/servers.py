"""Real servers for the tests, each a process of its own on a loopback port."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
KEY, SECRET = "test-access-key", "test-secret-never-stored"
_ports = itertools.count(10_000 + os.getpid() % 211 * 100)  # Each test process has its own hundred.


def free_port():
    """Below the ports that the system hands out, since another socket could get one of those before the server does."""
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process and its children. With a port, it is listening when this returns."""

    def __init__(self, *command, port=None, cwd=None, **environment):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **environment},
            cwd=cwd,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if port:
            wait_until(lambda: is_listening(port) or self.process.poll() is not None)
            assert self.process.poll() is None, f"{command[0]} ended"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def minio(folder, port):
    if not shutil.which("minio"):
        pytest.skip("minio is not installed")
    return Server(
        *("minio", "server", folder / "data", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs"),
        port=port,
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_ROOT_USER=KEY,
        MINIO_ROOT_PASSWORD=SECRET,
    )


def prefect(port, home):
    command = (BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui")
    return Server(*command, port=port, PREFECT_HOME=str(home))


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def moto(port):
    return Server(BIN / "moto_server", "--host", "127.0.0.1", "--port", port, port=port)


def make_bucket(name, port):
    import s3fs

    def made():
        with suppress(OSError):  # MinIO listens a moment before it serves.
            s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}").mkdir(name)
            return True

    wait_until(made)
    return f"s3://{name}"
