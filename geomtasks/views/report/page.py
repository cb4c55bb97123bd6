"""Gather what the report shows, and write the page."""

import base64
import gzip
import json
import os
from contextlib import suppress
from typing import Any

import jinja2
import numpy as np

import geomtasks
from geomtasks.io.exports.output import new_files
from geomtasks.io.location import Location
from geomtasks.io.store.reader import Store
from geomtasks.views.report import previews
from geomtasks.views.report.graph import Graph, unconnected
from geomtasks.views.report.layout import graph_positions, map_positions
from geomtasks.views.report.learning import learning_sections

PAGE_BYTES = 19_000_000
"""Thumbnails get whatever the rest leaves of this, so that the page can be mailed."""
EDGES = 300_000
LISTED = 200
"""Rows of each table. The search box finds the rest."""
SIGNATURE = b'<meta name="generator" content="geomtasks '


def write_report(store: Store | str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False) -> str:
    """Write the page, and return where. It replaces an earlier report, and another file only with `overwrite`."""
    store = store if isinstance(store, Store) else geomtasks.open(store)
    target = Location.parse(out)
    with new_files(target, overwrite=overwrite or _is_report(target)) as (path,):
        path.write_bytes(render(store).encode())
    return target.url


def render(store: Store) -> str:
    status, graph = store.status(), Graph.of(store)
    skipped = {image["name"]: image["reason"] for image in status["skipped"]}
    alone = unconnected(store, graph)
    shown = previews.sample_images(graph)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "figure": _figure}
    values = {
        "version": geomtasks.__version__,
        "title": store.version.root.url.rpartition("/")[2],
        "status": status,
        "groups": _groups(graph),
        "group_count": int(np.sum(graph.sizes > 1)),
        "with_gps": int(graph.images["latitude"].count()),
        "skipped": skipped,
        "alone": alone,
        "listed": LISTED,
        **learning_sections(store.version),
        "edges_left_out": len(graph.ends) > EDGES,
        "data": _packed(_data(store, graph, shown, skipped, alone)) if len(shown) else None,
    }
    template = environment.get_template("report.html")
    budget = PAGE_BYTES - len(template.render(values, thumbnails={}).encode())
    return template.render(values, thumbnails=previews.thumbnails(store, graph, shown, budget))


def _figure(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3f}"
    return "" if value is None else str(value)


def _is_report(target: Location) -> bool:
    with suppress(geomtasks.GeomtasksError, FileNotFoundError):
        return SIGNATURE in target.read(0, 500)
    return False


def _groups(graph: Graph) -> list[dict[str, Any]]:
    pairs = np.bincount(graph.group[graph.ends[:, 0]], minlength=len(graph.sizes))
    return [
        {"images": size, "pairs": pairs[k], "names": graph.images["name"][graph.group == k].head(LISTED // 10).tolist()}
        for k, size in enumerate(graph.sizes[: LISTED // 10])
        if size > 1
    ]


def _data(store: Store, graph: Graph, shown: np.ndarray, skipped: dict[str, str], alone: dict[str, str]) -> Any:
    """What the page's script works from. The pairs that can be viewed come first among the edges."""
    viewable = previews.sample_pairs(graph, shown)
    others = graph.by_importance[:EDGES]
    edges = np.append(viewable, others[~np.isin(others, viewable)])
    has_gps = graph.images["latitude"].notna()
    return {
        **{column: graph.images[column].tolist() for column in ("name", "width", "height", "keypoints")},
        "group": graph.group.tolist(),
        "degree": graph.degree.tolist(),
        "graph": graph_positions(graph).round(2).T.tolist(),
        "map": np.where(has_gps, map_positions(graph.images).round(1).T, np.array(None)).tolist()
        if has_gps.any()
        else None,
        "ends": graph.ends[edges].T.tolist(),
        "inliers": graph.inliers[edges].tolist(),
        "previews": previews.pair_previews(store, graph, viewable),
        "skipped": list(skipped.items()),
        "alone": list(alone.items()),
    }


def _packed(data: Any) -> str:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()
