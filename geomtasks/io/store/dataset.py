"""A store's triplets as a torch Dataset."""

import operator
import os
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from geomtasks.errors import InputError
from geomtasks.io.store.shards import Indexes
from geomtasks.io.store.triplets import Triplets, read_triplets


class TripletDataset(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """Each item is patches (2, 128, 128) uint8 and offsets (4, 2) float32, read from the store when asked for.

    `split` chooses by source photo, as `train` does. Triplets that are added later are not seen.
    """

    def __init__(self, store: str | os.PathLike[str], split: Literal["all", "train", "held_out"] = "all") -> None:
        triplets = Triplets.open(store)
        photos = dict(zip(("all", "train", "held_out"), (triplets.photos, *triplets.split()), strict=True))
        if split not in photos:
            raise InputError(f"split must be all, train or held_out, not {split!r}")
        self.rows = triplets.rows_from(photos[split])
        """Each item's row in the store's arrays."""
        self._root = triplets.version.root
        self._indexes: Indexes = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        """A DataLoader's whole batch, so that each chunk is read once."""
        patches, offsets = read_triplets(self._root, self.rows[np.asarray(indices, np.int64)], self._indexes)
        return list(zip(torch.from_numpy(patches), torch.from_numpy(offsets), strict=True))
