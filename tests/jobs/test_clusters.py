import os
import shutil
from functools import partial
from pathlib import Path

import psutil
import pytest
from distributed import Client

import geomtasks
from geomtasks.errors import GeomtasksError, InputError
from geomtasks.io.location import Location
from geomtasks.jobs.match import extract
from tests import servers
from tests.scenes import contents


@pytest.fixture(scope="module")
def scheduler():
    """`dask scheduler`, with no workers."""
    port = servers.free_port()
    with servers.Server(
        servers.BIN / "dask",
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        port=port,
    ):
        yield f"tcp://127.0.0.1:{port}"


def worker(scheduler, *options, **environment):
    loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
    return servers.Server(
        servers.BIN / "dask", "worker", scheduler, "--nthreads", 1, "--no-nanny", *loopback, *options, **environment
    )


@pytest.mark.s3
def test_separate_workers_join_and_leave_and_share_only_s3(scheduler, images, s3, tmp_path, unbroken):
    for path in images.iterdir():
        Location(f"{s3}/images/{path.name}").write(path.read_bytes())
    settings = geomtasks.run_match.settings.parse(
        f"{s3}/images", f"{s3}/store", cluster=scheduler, wait_for_workers=120
    )
    workers = [worker(scheduler, cwd=tmp_path)]

    def replace_the_worker(line, share):
        if len(workers) == 1:
            workers[0].stop()
            workers.append(worker(scheduler, cwd=tmp_path))

    try:
        geomtasks.run_match.execute(settings, observer=replace_the_worker)
    finally:
        workers[-1].stop()
    assert len(workers) == 2 and contents(f"{s3}/store") == unbroken


def test_a_cluster_with_no_worker_fails_before_a_store_is_made(scheduler, images, tmp_path):
    with Client(scheduler) as client:
        servers.wait_until(lambda: not client.nthreads())
    with pytest.raises(GeomtasksError, match="has no worker; --wait-for-workers"):
        geomtasks.run_match(images, tmp_path / "store", cluster=scheduler, wait_for_workers=0)
    assert not (tmp_path / "store").exists()


def test_gpu_workers_give_the_cpu_result(scheduler, images, tmp_path, unbroken, match):
    run = partial(geomtasks.run_match, images, cluster=scheduler, wait_for_workers=120)
    with worker(scheduler, "--resources", "GPU=1", CUDA_VISIBLE_DEVICES=""), Client(scheduler) as client:
        run(tmp_path / "store")
        run(tmp_path / "retrieved", pairs="retrieval", neighbours=2)
        names = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.task_prefixes))
        with pytest.raises(InputError, match="declares a GPU, but torch finds none"):
            run(tmp_path / "store", device="cuda")
    match(images, tmp_path / "on_cpu", pairs="retrieval", neighbours=2)
    assert {"extract", "match_gpu", "match", "retrieve_gpu"} <= names
    assert contents(tmp_path / "store") == unbroken
    assert contents(tmp_path / "retrieved") == contents(tmp_path / "on_cpu")


def test_cuda_without_a_gpu_worker_fails_and_says_why(match, images, tmp_path):
    with pytest.raises(GeomtasksError, match="no worker with the resource GPU"):
        match(images, tmp_path / "store", device="cuda", wait_for_workers=0)
    if not shutil.which("nvidia-smi"):
        with pytest.raises(InputError, match="this machine has no GPU"):
            geomtasks.run_match(images, tmp_path / "store", device="cuda")
    assert not (tmp_path / "store").exists()


def test_a_listed_gpu_that_torch_cannot_use_is_a_cpu_worker_and_fails_cuda(images, tmp_path, unbroken, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "63")
    with pytest.raises(InputError, match="this machine has no GPU"):
        geomtasks.run_match(images, tmp_path / "store", device="cuda")
    geomtasks.run_match(images, tmp_path / "store")
    assert contents(tmp_path / "store") == unbroken


@pytest.mark.gpu
def test_a_real_gpu_gives_the_cpu_result(images, tmp_path, unbroken):
    geomtasks.run_match(images, tmp_path / "store", device="cuda")
    assert contents(tmp_path / "store") == unbroken


def test_a_worker_with_another_version_is_named(match, images, tmp_path, cluster):
    with Client(cluster) as client:
        odd = min(client.nthreads())
        client.run(exec, "import geomtasks; geomtasks.__version__ = '0.0.1'", {}, workers=[odd])
        try:
            with pytest.raises(InputError, match=f"worker {odd} has geomtasks 0.0.1"):
                match(images, tmp_path / "store")
        finally:
            client.run(exec, f"import geomtasks; geomtasks.__version__ = {geomtasks.__version__!r}", {})


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a path that differs between processes")
def test_a_worker_that_cannot_see_the_images_is_named(match, images, tmp_path):
    descriptor = os.dup2(os.open(images, os.O_RDONLY), 900)
    with pytest.raises(InputError, match=r"worker tcp://127\S+ cannot see /proc/self/fd/900"):
        match(f"/proc/self/fd/{descriptor}", tmp_path / "store")
    os.close(descriptor)


def test_an_image_that_crashes_its_worker_is_skipped_and_a_chance_crash_is_not(match, images, tmp_path, monkeypatch):
    crashes = tmp_path / "crashes"
    crashes.mkdir()

    def crashing(root, settings, batch, crashed=False):
        from geomtasks.jobs.match.extract import _extract_batch

        names = [] if crashed else [pending.file.name for pending in batch]
        if names == ["coffee0.jpg"] and (chance := next(crashes.iterdir(), None)):
            chance.unlink()
            os._exit(1)
        if "astronaut1.jpg" in names or ("coffee0.jpg" in names and len(names) > 1):
            os._exit(1)
        return _extract_batch(root, settings, batch, crashed)

    with monkeypatch.context() as patch:
        patch.setattr(extract, "_extract_batch", crashing)
        for chance in ("in its batch", "alone"):
            (crashes / chance).touch()
        assert match(images, tmp_path / "one", include="coffee0.jpg")["images"] == 1 and not any(crashes.iterdir())
        (crashes / "in either").touch()  # Its batch may be lost with another's worker, before it has run.
        summary = match(images, tmp_path / "store")
    assert summary["skipped"] == [{"name": "astronaut1.jpg", "reason": extract.CRASHED}] and summary["images"] == 5
    assert not any(crashes.iterdir())
    assert match(images, tmp_path / "store", verify=True)["images"] == 6


def test_the_local_cluster_listens_on_loopback_alone_and_shows_rates(match, images, tmp_path, cluster):
    match(images, tmp_path / "store")
    with Client(cluster) as client:
        pids = [os.getpid(), *client.run(os.getpid).values()]
        rates = lambda: [w["metrics"].get("pairs/s", 0) for w in client.scheduler_info()["workers"].values()]  # noqa: E731
        assert servers.wait_until(lambda: sum(rates()), 10) > 0
    listening = [c for pid in pids for c in psutil.Process(pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 6 and {c.laddr.ip for c in listening} == {"127.0.0.1"}
