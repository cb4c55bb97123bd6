import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing

import pytest
from hypothesis import settings

from benchmarks.data import DATA
from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may reach the user's own accounts or servers, and workers must inherit these before any starts.
S3_PORT = servers.free_port()
HOME = tempfile.TemporaryDirectory(prefix="geomtasks-tests-")
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_"))]:
    del os.environ[name]
os.environ.update(
    servers.s3_environment(S3_PORT),
    PREFECT_HOME=HOME.name,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    DO_NOT_TRACK="1",
    OMP_NUM_THREADS="1",
    TRITON_INTERPRET="0" if shutil.which("nvidia-smi") else "1",
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(
    params=["cpu", "cpu, Triton", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "cuda, Triton"))]
)
def device(request, monkeypatch):
    """Each torch device, with plain torch and with the Triton kernels, which Triton interprets on a CPU."""
    name, _, triton = request.param.partition(", ")
    if triton and not pytest.importorskip("triton").knobs.runtime.interpret and name == "cpu":
        pytest.skip("Triton runs on the GPU")
    for module in ("features.nearest_torch", "learning.pixels_torch"):
        monkeypatch.setattr(f"geomtasks.{module}.runs_triton", lambda _: bool(triton))
    return name


@pytest.fixture(scope="session")
def data():
    """The folder of real images with ground truth."""
    if not DATA.is_dir():
        pytest.skip("no evaluation data: set GEOMTASKS_DATA")
    return DATA


@pytest.fixture(scope="session")
def cluster():
    """The address of a Dask cluster of two workers."""
    from geomtasks.jobs.local import Local

    with closing(Local(2, use_gpus=False, dashboard_port=0)) as local:
        scheduler = local.start()
        scheduler.wait_for_workers(2)
        yield scheduler.scheduler_address


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    wants_minio = os.environ.get("GEOMTASKS_TEST_S3") == "minio"
    with servers.minio(tmp_path_factory.mktemp("minio"), S3_PORT) if wants_minio else servers.moto(S3_PORT):
        yield


@pytest.fixture
def s3(s3_server):
    """The URL of an empty bucket, on moto's server, or on MinIO with GEOMTASKS_TEST_S3=minio."""
    return servers.make_bucket(f"test-{uuid.uuid4().hex[:12]}", S3_PORT)


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.s3)])
def anywhere(request, tmp_path):
    """An empty folder: once on disk, and once in S3."""
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("s3")


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The API address of a real Prefect server."""
    port = servers.free_port()
    with servers.prefect(port, tmp_path_factory.mktemp("prefect")):
        yield f"http://127.0.0.1:{port}/api"


@pytest.fixture(scope="session")
def command():
    """Runs `geomtasks` as a user would, and returns the finished process."""

    def run(*words, cwd=None, **environment):
        line = [str(word) for word in (servers.BIN / "geomtasks", *words)]
        return subprocess.run(line, capture_output=True, text=True, cwd=cwd, env={**os.environ, **environment})

    return run
