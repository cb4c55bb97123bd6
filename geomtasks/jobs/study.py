"""The parameter study: the textbook RANSAC over a grid of settings, on the raw matches of a store's pairs."""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from posixpath import dirname
from typing import Any

import numpy as np

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.points import MATCHES, parse_points
from geomtasks.io.store import match_tables as tables
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.study import STUDY, verified_pairs
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.job import Job, Summary
from geomtasks.jobs.run import Changes, Run
from geomtasks.seeds import derive
from geomtasks.settings.study import LIMITS, StudySettings

type StudyRun = Run[StudySettings]
CHECK_FILE = "check.txt"
ROW_BYTES = 100


@dataclass(frozen=True)
class Subject:
    """A pair to study: its row of PAIRS, its two images' rows of FEATURES, and its (N, 4) check points."""

    pair: Rows
    images: Rows
    checks: np.ndarray


@dataclass(frozen=True)
class Trial:
    subject: Subject
    row: dict[str, Any]
    """The columns of STUDY that are known beforehand."""


def planned_trials(run: StudyRun) -> list[Trial]:
    """Each pair under each combination of settings, and under `estimate` at each threshold."""
    settings = run.settings
    grid = itertools.product(*(getattr(settings, name) for name in LIMITS))
    methods = [{"method": "textbook", **dict(zip(LIMITS, values, strict=True))} for values in grid]
    methods += [{"method": "tuned", **dict.fromkeys(LIMITS, 0), "threshold": value} for value in settings.threshold]
    trials = []
    for subject in _subjects(run):
        [pair] = subject.pair.dicts()
        known = {"pair": pair["key"], "result": pair["result"], "checks": derive(subject.checks.tobytes().hex())}
        for method in methods:
            key = derive(pair["key"], settings.seed, *map(str, method.values()))
            trials.append(Trial(subject, {"key": key, **known, **method, "seed": settings.seed}))
    return trials


def sweep_settings(run: StudyRun) -> None:
    """Run each trial that the store does not hold."""
    trials = _pending(run)
    run.compute(Work("study", "trials", len(trials), lambda span: partial(_run_trials, run.root, trials[span]), 0.2))


def warm_up() -> None:
    from geomtasks.geometry.estimate import estimate
    from geomtasks.geometry.textbook import estimate_textbook

    xy = np.random.default_rng(0).random((8, 2))
    estimate("fundamental", xy, xy)
    estimate_textbook(xy, xy, iterations=1)


def _subjects(run: StudyRun) -> list[Subject]:
    images, pairs = verified_pairs(run.version)
    if not len(pairs):
        raise InputError(f"{run.root} has no verified pairs to study: run geomtasks match first")
    order = np.lexsort((pairs["key"], -pairs["inliers"][:, 1]))
    chosen = order[np.linspace(0, len(order) - 1, min(run.settings.count, len(order))).astype(int)]
    checks = _check_points(run.settings.checks, images, pairs) if run.settings.checks else {}
    subjects = []
    for k in [*checks, *(k for k in chosen if k not in checks)][: run.settings.count]:
        ends = images.positions(np.array([pairs["image0"][k], pairs["image1"][k]]))
        subjects.append(Subject(pairs.take(slice(k, k + 1)), images.take(ends), checks.get(k, np.empty((0, 4)))))
    return subjects


def _check_points(folder: str, images: Rows, pairs: Rows) -> dict[int, np.ndarray]:
    """By the pair's position, for each pair that has a subfolder to itself with a file of check points."""
    sizes, checks = Counter(map(dirname, images["name"].tolist())), {}
    for k, names in enumerate(zip(pairs["name0"].tolist(), pairs["name1"].tolist(), strict=True)):
        below, other = map(dirname, names)
        if below == other and sizes[below] == 2:
            file = Location.parse(folder) / f"{below}/{CHECK_FILE}".lstrip("/")
            if file.exists():
                checks[k] = parse_points(file.read(), MATCHES, str(file))
    if not checks:
        raise InputError(f"--checks: {folder} has no {CHECK_FILE} for a subfolder that holds just one verified pair")
    return checks


def _pending(run: StudyRun) -> list[Trial]:
    columns = ("key", "result", "checks")
    stored = {tuple(row[c] for c in columns) for row in run.version.read(STUDY, *columns).dicts()}
    return [trial for trial in run.once(planned_trials) if tuple(trial.row[c] for c in columns) not in stored]


def _run_trials(root: Location, trials: Sequence[Trial]) -> Changes:
    from geomtasks.geometry.epipolar import sampson_distance
    from geomtasks.geometry.estimate import estimate
    from geomtasks.geometry.textbook import estimate_textbook

    rows = []
    for _, group in itertools.groupby(trials, lambda trial: trial.row["pair"]):
        same_pair = list(group)
        subject = same_pair[0].subject
        keypoints0, keypoints1 = tables.KEYPOINTS.read(root, subject.images)
        matches, inliers = (
            np.hstack([keypoints0[indices[:, 0], :2], keypoints1[indices[:, 1], :2]])
            for indices in (field.read(root, subject.pair)[0] for field in (tables.MATCHES, tables.INLIERS))
        )
        for row in (dict(trial.row) for trial in same_pair):
            seed, started = derive(row["seed"], *subject.images["name"].tolist()), time.thread_time()
            if row["method"] == "tuned":
                fit = estimate("fundamental", *np.hsplit(matches, 2), threshold=row["threshold"], seed=seed)
                row |= {"iterations": fit.iterations if fit else 0, "sample_size": 7, "normalisation": math.nan}
            else:
                fit = estimate_textbook(*np.hsplit(matches, 2), **{name: row[name] for name in LIMITS}, seed=seed)
            row |= {"seconds": time.thread_time() - started, "matches": len(matches)}
            for name, points in (("error", inliers), ("check_error", subject.checks)):
                row[name] = (
                    np.median(sampson_distance(fit.matrix, *np.hsplit(points, 2))) if fit and len(points) else math.nan
                )
            rows.append(row | {"inliers": fit.inliers.sum() if fit else 0})
    return {STUDY.name: STUDY.rows(rows)}


def _summarise(run: StudyRun) -> Summary:
    """For each value of each setting, the medians over the pairs and the other settings."""
    rows = run.version.read(STUDY)
    rows = rows.take(rows.positions(np.array([trial.row["key"] for trial in run.once(planned_trials)])))
    groups = defaultdict(list)
    for name in LIMITS:
        for row in sorted(rows.dicts(), key=lambda row: row[name]):
            if row["method"] == "textbook":
                groups[name, row[name]].append(row)
    for row in rows.take(rows["method"] == "tuned").dicts():
        groups["estimate at threshold", row["threshold"]].append(row)
    effects = [
        {
            "setting": name,
            "value": value,
            **{c: _median(members, c) for c in ("inliers", "error", "check_error", "seconds")},
        }
        for (name, value), members in groups.items()
    ]
    return {"pairs": len(np.unique(rows["pair"])), "trials": len(rows), "effects": effects}


def _median(rows: Sequence[dict[str, Any]], column: str) -> float | None:
    values = [row[column] for row in rows if not math.isnan(row[column])]
    return float(np.median(values)) if values else None


def _describe(summary: Summary) -> str:
    lines = [f"{summary['trials']:,} trials on {summary['pairs']:,} pairs. Medians for each setting:"]
    lines.append(f"{'':30}{'inliers':>12}{'error, px':>12}{'checks, px':>12}{'seconds':>12}")
    for effect in summary["effects"]:
        setting, value, *medians = effect.values()
        cells = "".join(f"{'-' if median is None else format(median, '.4g'):>12}" for median in medians)
        lines.append(f"{setting.replace('_', ' '):22}{value:8.4g}{cells}")
    return "\n".join(lines)


run_study = Job(
    "study",
    StudySettings,
    stages=(sweep_settings,),
    summarise=_summarise,
    describe=_describe,
    pending=lambda run: {"trials": len(_pending(run)), "bytes": ROW_BYTES * len(_pending(run))},
    check=lambda run: run.once(planned_trials),
    warm_up=lambda _: warm_up,
    creates_store=False,
)
