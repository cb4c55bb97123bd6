"""The whole product on the photos that come with scikit-image, as one flow."""

from pathlib import Path
from typing import Any

from prefect import flow

from geomtasks.io.samples import write_sample_photos
from geomtasks.views.report import write_report

from .learning import evaluate_flow, triplets_flow
from .match import match_flow

TRIPLETS = 48
COMPILE_SECONDS = 600
"""The workers join once the kernels have compiled."""


@flow(name="demo", persist_result=False)
def demo_flow(folder: str, cluster: str) -> dict[str, Any]:
    """Write the photos, a store and its report under `folder`. Returns each job's summary."""
    photos, store = Path(folder, "photos"), str(Path(folder, "store.zarr"))
    write_sample_photos(photos)
    summaries = {
        "match": match_flow(str(photos), store, cluster=cluster, wait_for_workers=COMPILE_SECONDS),
        "triplets": triplets_flow(str(photos), store, cluster=cluster, count=TRIPLETS),
        "evaluate": evaluate_flow(store, cluster=cluster),
    }
    write_report(store, Path(folder, "report.html"))
    return summaries
