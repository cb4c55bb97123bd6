import subprocess
import sys

MODULE = """
import sys
from pathlib import Path

import numpy as np
from steps import offset

from geomtasks.kernel_cache import kernel_compiler


@kernel_compiler([Path("steps.py")])
def counted(count):
    return np.arange(count) + offset()


print(counted(3), sum(counted.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
"""


def test_a_second_process_loads_no_compiler_until_a_called_file_changes(tmp_path):
    def run(offset):
        (tmp_path / "steps.py").write_text(f"import numba\noffset = numba.njit(lambda: {offset})")
        return subprocess.check_output([sys.executable, "-B", "kernels.py"], cwd=tmp_path, text=True).strip()

    (tmp_path / "kernels.py").write_text(MODULE)
    assert run(1) == "[1 2 3] 0 True"
    assert run(1) == "[1 2 3] 1 False"
    assert run(5) == "[5 6 7] 0 True"
