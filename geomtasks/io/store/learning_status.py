"""What the triplets, train and evaluate jobs have put in a store, as JSON values and in words."""

from collections.abc import Mapping
from typing import Any

from geomtasks.io.store.evaluations import scores
from geomtasks.io.store.listing import skipped_lines
from geomtasks.io.store.log import Version
from geomtasks.io.store.models import TRAIN_SETTINGS, checkpoints
from geomtasks.io.store.photos import skipped_photos
from geomtasks.io.store.triplets import PLAN, Triplets


def triplet_status(version: Version) -> dict[str, Any]:
    triplets = Triplets(version)
    return {
        "triplets": len(triplets),
        "triplets_pending": max(0, int(version.read(PLAN, "length")["length"].sum()) - len(triplets)),
        "photos": len(triplets.photos),
        "photos_held_out": len(triplets.split()[1]),
        "photos_skipped": skipped_photos(version),
    }


def learning_status(version: Version) -> dict[str, Any]:
    """JSON values: `triplet_status`, each training run under `runs`, and each model's figures under `scores`."""
    runs = {}
    for name, checkpoint in checkpoints(version).items():
        wanted = version.records.get(TRAIN_SETTINGS + name, {}).get("steps") or 0
        runs[name] = {**checkpoint.summary(), "steps_pending": max(0, wanted - checkpoint.step)}
    return {**triplet_status(version), "runs": runs, "scores": scores(version)}


def learning_text(state: Mapping[str, Any]) -> str:
    """`learning_status` in words, or nothing for a store without triplets."""
    lines = [triplet_text(state)] if state["triplets"] or state["triplets_pending"] or state["photos_skipped"] else []
    lines += [run_text(name, run) for name, run in state["runs"].items()]
    lines += [scores_text(state["scores"])] if state["scores"] else []
    for name, run in state["runs"].items():
        if (scored := state["scores"].get(name, {}).get("steps")) not in (None, run["steps"]):
            lines.append(f"{name} was scored at {scored:,} steps: evaluate it again.")
    return "\n".join(lines)


def triplet_text(state: Mapping[str, Any]) -> str:
    skipped = state["photos_skipped"]
    pending = f" ({state['triplets_pending']:,} pending)" if state["triplets_pending"] else ""
    lines = [
        f"triplets: {state['triplets']:,}{pending} from {state['photos']:,} photos "
        f"({state['photos_held_out']:,} held out of training), {len(skipped):,} skipped",
        *skipped_lines(skipped),
    ]
    return "\n".join(lines)


def run_text(name: str, state: Mapping[str, Any]) -> str:
    mace = state["validation_mace"]
    validation = "" if mace is None else f", validation MACE {mace:.2f} px"
    pending = f" ({state['steps_pending']:,} pending)" if state.get("steps_pending") else ""
    return f"run {name}: {state['model']}, {state['steps']:,} steps{pending}, loss {state['loss']:.3f}{validation}"


def scores_text(models: Mapping[str, Mapping[str, Any]]) -> str:
    """The figures of each model as a table."""
    width = max(map(len, ["model", *models]))
    lines = [f"{'model':{width}}  triplets      MACE    median  under 1 px  failures     pairs/s"]
    for name, m in models.items():
        lines.append(
            f"{name:{width}}{m['triplets']:10,}{m['mace']:10.3f}{m['median']:10.3f}{m['under_1px']:12.1%}"
            f"{m['failures']:10,}{m['pairs_per_second']:12,.0f}"
        )
    if len({m["triplets_crc"] for m in models.values()}) > 1:
        lines.append("These were scored on different triplets: evaluate them in one command to compare them.")
    return "\n".join(lines)
