"""Where the evaluation images lie. docs/benchmarks.md lists what the folder holds."""

import os
from pathlib import Path

DATA = Path(os.environ.get("GEOMTASKS_DATA", Path(__file__).parents[2] / "shared" / "data"))
