"""Timing a whole process, with the memory and the CPU time of it and its workers."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

GEOMTASKS = str(Path(sys.executable).with_name("geomtasks"))
SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    """Sampled, so each process's last fraction of a second is missing."""
    driver_mb: float
    worker_mb: float
    """Peak resident memory of the largest worker."""
    output: str

    @property
    def summary(self) -> dict:
        return json.loads(self.output)


def measure(*command: object, environment: dict[str, str] | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started, peak, cpu = time.perf_counter(), {}, {}
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors, env=environment)
        while True:
            with suppress(psutil.Error, OSError, IndexError):
                for member in (process, *process.children(recursive=True)):
                    cpu[member.pid] = sum(member.cpu_times()[:2])
                    kilobytes = Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    peak[member.pid] = int(kilobytes) / 1000
            with suppress(psutil.TimeoutExpired):
                status = process.wait(SAMPLE_SECONDS)
                break
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise subprocess.SubprocessError(errors.read())
        driver = peak.pop(process.pid, 0)
        return Measured(seconds, sum(cpu.values()), driver, max(peak.values(), default=0), output.read())


def match(images: object, store: object, *flags: object, environment: dict[str, str] | None = None) -> Measured:
    return measure(GEOMTASKS, "match", images, store, "--json", *flags, environment=environment)
