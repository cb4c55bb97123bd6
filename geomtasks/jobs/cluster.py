"""The Dask cluster of one run: a local one, or the user's, checked before any work starts."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import geomtasks
from geomtasks.errors import GeomtasksError, InputError
from geomtasks.jobs import task
from geomtasks.jobs.local import Local
from geomtasks.jobs.progress import say
from geomtasks.jobs.supervisor import GPU
from geomtasks.settings.base import JobSettings

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Workers:
    """The workers at one moment."""

    addresses: tuple[str, ...]
    gpus: tuple[str, ...]
    """The addresses of those that declare a GPU; none under `device="cpu"`."""
    threads: int


class Cluster:
    """Connects on first use of `client`, so that a run with nothing to do never waits for workers."""

    def __init__(self, settings: JobSettings, warm_up: Callable[[], None] | None) -> None:
        self.settings, self._warm_up = settings, warm_up
        self._client: Client | None = None
        external = settings.cluster or settings.dry_run
        self._local = None if external else Local(settings.workers, settings.device != "cpu", warm_up)

    @cached_property
    def client(self) -> Client:
        """The Dask client, once the workers are there and fit for the run."""
        from distributed import Client

        if self._local:
            self._client = Client(self._local.start(), set_as_default=False)
            if self.settings.device == "cuda":
                self._local.require_gpu()
        else:
            self._client = self._connect()
        say(f"Dask dashboard: {self._client.dashboard_link}")
        if self._local:
            import zarr  # noqa: F401  The last commit needs it, and until the workers join there is time to spare.

            self._local.wait(for_gpus=False)
        else:
            self._wait_for_workers()
            self._check_workers(self._client)
        return self._client

    def wait_for_gpus(self) -> None:
        """Other work starts without a local cluster's GPU workers, which take longer to join."""
        if self._local:
            self._local.wait()

    def workers(self) -> Workers:
        if self._local:
            self._local.check()
        found = (self._client or self.client).scheduler_info(n_workers=-1).get("workers", {})
        gpus = [address for address, info in found.items() if info["resources"].get(GPU)]
        return Workers(
            tuple(sorted(found)),
            () if self.settings.device == "cpu" else tuple(sorted(gpus)),
            sum(info["nthreads"] for info in found.values()),
        )

    def lacking(self, workers: Workers) -> str | None:
        """The kind of worker without which the run cannot go on, if there is none."""
        if self.settings.device == "cuda" and not workers.gpus:
            return f"worker with the resource {GPU}, which --device cuda needs"
        return None if workers.addresses else "worker"

    def close(self) -> None:
        """Stop the run's tasks, and the cluster if it is our own."""
        try:
            if self._client:
                self._client.close()
        finally:
            if self._local:
                self._local.close()

    def _connect(self) -> Client:
        from distributed import Client
        from distributed.comm import get_address_host_port

        try:
            get_address_host_port(self.settings.cluster or "")  # A client that is given a bad address hangs at exit.
            with warnings.catch_warnings(action="ignore"):  # Of other packages' versions, at great length.
                return Client(self.settings.cluster, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {self.settings.cluster}: {error}") from None

    def _wait_for_workers(self) -> None:
        deadline = time.monotonic() + self.settings.wait_for_workers
        while kind := self.lacking(self.workers()):
            if time.monotonic() > deadline:
                raise GeomtasksError(f"{self.settings.cluster} has no {kind}; --wait-for-workers SECONDS waits for one")
            time.sleep(POLL_SECONDS)

    def _check_workers(self, client: Client) -> None:
        versions: Any = client.get_versions(packages=["geomtasks"])
        members = {"the scheduler": versions["scheduler"]} | {f"worker {a}": v for a, v in versions["workers"].items()}
        for who, member in members.items():
            if (found := member["packages"].get("geomtasks")) != geomtasks.__version__:
                raise task.other_version(who, found, geomtasks.__version__)

        workers = self.workers()
        for address in workers.gpus:
            if client.submit(task.torch_device, workers=[address], pure=False).result() != "cuda":
                problem = f"worker {address} declares a GPU, but torch finds none there"
                if self.settings.device == "cuda":
                    raise InputError(f"--device cuda: {problem}")
                say(f"warning: {problem}, so its GPU work runs on its CPU")
        if self._warm_up:  # One worker of each machine compiles, and the others find its cache.
            first = {address.rpartition(":")[0]: address for address in workers.addresses}.values()
            client.gather(
                [client.submit(self._warm_up, workers=[a], allow_other_workers=True, pure=False) for a in first]
            )
