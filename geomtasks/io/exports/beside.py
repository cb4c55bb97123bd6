"""Writing a second file in a process of its own. HDF5 lets only one thread of a process work at a time.

`multiprocessing` would run the caller's script again, or refuse inside a Dask worker.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from geomtasks.errors import GeomtasksError


@contextmanager
def beside(write: Callable[[], None]) -> Iterator[None]:
    """Call `write` while the block runs, and raise what it raises. If the block fails, it is stopped."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        assert process.stdin
        try:
            pickle.dump(write, process.stdin)
            process.stdin.flush()
            yield
            if error := process.communicate()[0]:
                raise pickle.loads(error)
            if process.returncode:
                raise OSError(f"the process that writes it ended with status {process.returncode}")
        finally:
            process.kill()


if __name__ == "__main__":
    try:
        pickle.load(sys.stdin.buffer)()
    except (GeomtasksError, OSError) as failure:
        pickle.dump(failure, sys.stdout.buffer)
