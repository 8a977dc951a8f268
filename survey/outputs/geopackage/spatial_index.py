"""Fills a layer's empty R-tree from the leaves up. Inserting the features one by one takes twenty times as long.

SQLite keeps the tree in three plain tables, which its source file rtree.c describes. Features come in reading order, so
those in one node lie in one narrow strip.
"""

import sqlite3

import numpy as np

_ROOT = 1
# A box is west, east, south and north. Its id is a feature's in a leaf, and else a child node's.
_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
_HEAD_BYTES = 4
_OUTWARDS = np.array([-np.inf, np.inf, -np.inf, np.inf], np.float32)


class SpatialIndex:
    def __init__(self, database: sqlite3.Connection, layer: str) -> None:
        self._database, self._name = database, f"rtree_{layer}_geom"
        [node_bytes] = database.execute(f"SELECT length(data) FROM {self._table('node')}").fetchone()
        self._capacity = (node_bytes - _HEAD_BYTES) // _CELL.itemsize
        self._node_type = np.dtype([("depth", ">u2"), ("count", ">u2"), ("cells", _CELL, self._capacity)])
        self._next_node = _ROOT + 1
        self._leaves: list[np.ndarray] = []

    def add(self, first_id: int, bounds: np.ndarray) -> None:
        """Features with consecutive ids. `bounds` are as shapely gives them."""
        cells = np.empty(len(bounds), _CELL)
        cells["id"] = first_id + np.arange(len(bounds))
        # Rounded outwards, so that each box still holds its feature.
        cells["box"] = np.nextafter(bounds[:, [0, 2, 1, 3]].astype(np.float32), _OUTWARDS)
        cells = cells[np.isfinite(bounds).all(axis=1)]
        if len(cells):
            self._leaves.append(self._pack(cells, "rowid"))

    def finish(self) -> None:
        if not self._leaves:
            return
        cells, depth = np.concatenate(self._leaves, dtype=_CELL), 1
        while len(cells) > self._capacity:
            cells, depth = self._pack(cells, "parent"), depth + 1
        self._next_node = _ROOT
        self._pack(cells, "parent", depth)

    def _pack(self, cells: np.ndarray, links: str, depth: int = 0) -> np.ndarray:
        """Write nodes that hold these cells, and return a cell for each node.

        links: the table that says which node holds each cell. depth: only the root states it.
        """
        starts = np.arange(0, len(cells), self._capacity)
        nodes = np.zeros(len(starts), self._node_type)
        nodes["depth"], nodes["count"] = depth, np.diff(starts, append=len(cells))
        nodes["cells"][np.divmod(np.arange(len(cells)), self._capacity)] = cells
        # One statement for each table. With one for each row, other threads would take the interpreter in between.
        self._database.execute(
            f"REPLACE INTO {self._table('node')} SELECT ?1 + key, substr(?2, key * ?3 + 1, ?3) FROM json_each(?4)",
            (self._next_node, nodes.tobytes(), nodes.itemsize, str(starts.tolist())),
        )
        self._database.execute(
            f"INSERT INTO {self._table(links)} SELECT value, ? + key / ? FROM json_each(?)",
            (self._next_node, self._capacity, str(cells["id"].tolist())),
        )
        parents = np.empty(len(nodes), _CELL)
        parents["id"] = self._next_node + np.arange(len(nodes))
        parents["box"][:, 0::2] = np.minimum.reduceat(cells["box"][:, 0::2], starts)
        parents["box"][:, 1::2] = np.maximum.reduceat(cells["box"][:, 1::2], starts)
        self._next_node += len(nodes)
        return parents

    def _table(self, ending: str) -> str:
        return quoted(f"{self._name}_{ending}")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
