"""Comparing a collection with the store's listing of it."""

from collections.abc import Sequence

import numpy as np

from geomtasks.errors import InputError
from geomtasks.io.collection import ImageFile
from geomtasks.io.store.listing import listing_changes
from geomtasks.io.store.rows import Rows, Table
from geomtasks.jobs.run import Run
from geomtasks.settings.base import CollectionSettings


def checked_changes[C: CollectionSettings](
    run: Run[C], table: Table, files: Sequence[ImageFile], results: Table
) -> Rows:
    """The rows that bring the listing up to date. Raises InputError if over half of its images are gone.

    That is no loss if every image was skipped, as the job's `results` show.
    """
    known = run.version.read(table)
    changes = listing_changes(table, known, files)
    gone, before = int(np.sum(~changes["present"])), int(np.sum(known["present"]))
    if 2 * gone > before and not run.settings.allow_removal and "" in run.version.read(results, "skipped")["skipped"]:
        raise InputError(
            f"{gone:,} of the store's {before:,} images are no longer in {run.settings.images}; "
            "if that is intended, add --allow-removal"
        )
    return changes
