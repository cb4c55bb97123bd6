"""Keyed tables in memory: columns of numpy arrays. Workers and the driver use these, and so never load pandas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Rows:
    """Columns of one length. The column `key` is an int64 that identifies each row."""

    columns: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.columns["key"])

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def take(self, which: np.ndarray | slice) -> Rows:
        """The rows chosen by a mask, indices or a slice."""
        return Rows({name: values[which] for name, values in self.columns.items()})

    def select(self, columns: Iterable[str]) -> Rows:
        return Rows({name: self[name] for name in columns})

    def assign(self, **columns: Any) -> Rows:
        """These rows with columns added or replaced. A scalar fills the column that it replaces."""
        filled = {
            name: np.full_like(self[name], values) if np.isscalar(values) else values
            for name, values in columns.items()
        }
        return Rows({**self.columns, **filled})

    def positions(self, keys: np.ndarray) -> np.ndarray:
        """Where each of `keys` is among these rows, which are sorted by key, or -1."""
        if not len(self):
            return np.full(np.shape(keys), -1)
        at = np.searchsorted(self["key"], keys).clip(max=len(self) - 1)
        return np.where(self["key"][at] == keys, at, -1)

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self.positions(keys) >= 0

    def dicts(self) -> list[dict[str, Any]]:
        """Each row as plain Python values."""
        lists = [values.tolist() for values in self.columns.values()]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*lists, strict=True)]

    def to_json(self) -> dict[str, Any]:
        """Each column's type and values. JSON has no NaN, so that is null."""
        encoded = {}
        for name, values in self.columns.items():
            plain = np.where(np.isfinite(values), values, np.array(None)) if values.dtype.kind == "f" else values
            encoded[name] = {"dtype": "T" if values.dtype == TEXT else values.dtype.name, "values": plain.tolist()}
        return encoded

    @staticmethod
    def from_json(columns: Mapping[str, Any]) -> Rows:
        return Rows({name: np.array(column["values"], column["dtype"]) for name, column in columns.items()})

    @staticmethod
    def merge(parts: Sequence[Rows]) -> Rows:
        """One row for each key, sorted by key, with the first part's columns. Later rows replace earlier ones."""
        keys = np.concatenate([part["key"] for part in parts])
        order = np.argsort(keys, kind="stable")
        latest = order[np.diff(keys[order], append=-1) != 0]
        return Rows({name: np.concatenate([part[name] for part in parts])[latest] for name in parts[0].columns})


@dataclass(frozen=True)
class Table:
    """The name and the column types of one of the store's tables. `key` is implied.

    A table with a `segment` column points into the segment folder of the same name: clean-up keeps those segments,
    and repair drops the rows of damaged ones.
    """

    name: str
    columns: Mapping[str, Any]

    def rows(self, dicts: Iterable[Mapping[str, Any]] = ()) -> Rows:
        """Rows from one dict each."""
        dicts = list(dicts)
        columns = {}
        for name, kind in {"key": np.int64, **self.columns}.items():
            dtype = np.dtype(kind)
            columns[name] = np.array([row[name] for row in dicts], dtype.base).reshape(len(dicts), *dtype.shape)
        return Rows(columns)
