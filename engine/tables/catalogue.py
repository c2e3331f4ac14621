"""The papers' tables: each row is a set of flags for train.py."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..cli import given_flags, without_flags

Result = dict[str, Any]  # a run's metrics.json, with its sizes and timings under "costs"
Columns = Callable[[Result], dict[str, float]]
BEST = "best "  # starts the name of a column that shows the best run, and not the mean


@dataclass(frozen=True)
class Table:
    title: str
    rows: dict[str, list[str]]  # each row's own flags, as the words of a command line
    columns: Columns
    shared: list[str]  # the flags of all rows
    seeds: int = 3
    is_published: bool = False
    needs_v1: bool = True  # whether its published figures hold only for SUN RGB-D's v1 labels

    def shared_with(self, words: Sequence[str]) -> list[str]:
        """The flags of all rows, under a command line that wins over the table's own."""
        return [*without_flags(self.shared, given_flags(words)), *words]


def paper_table(title: str, rows: dict[str, str], columns: Columns) -> Table:
    words = {name: flags.split() for name, flags in rows.items()}
    return Table(title, words, columns, ["--recipe", "paper"], is_published=True)


def means(*names: str) -> Columns:
    def columns(result: Result) -> dict[str, float]:
        return {name: 100 * result[name.split("@")[1]][name.split("@")[0]] for name in names}

    return columns


def with_best(columns: Columns) -> Columns:
    """Each column again, for the best of a row's runs."""
    return lambda result: (own := columns(result)) | {BEST + key: x for key, x in own.items()}


def by_class(measure: str, iou: str) -> Columns:
    def columns(result: Result) -> dict[str, float]:
        cells = {name: 100 * row[measure] for name, row in result[iou]["classes"].items()}
        return cells | {"mean": 100 * result[iou]["mAP" if measure == "AP" else "AR"]}

    return columns


def costs(*names: str) -> Columns:
    return lambda result: {name: result["costs"][name] for name in names}


# 3DRM was released with its spatial relation alone. ARM3D's ablations use the semantic one.
RM3D = "--relation 3drm --relation_kinds spatial"
ARM3D = "--relation arm3d"
SEMANTIC = f"{ARM3D} --relation_kinds semantic"
MLCVNET = "--model mlcvnet"


def kinds_of_relation(name: str, flags: str) -> dict[str, str]:
    return {
        name: flags,
        f"{name} + 3DRM": f"{flags} {RM3D}",
        f"{name} + ARM3D (semantic)": f"{flags} {SEMANTIC}",
        f"{name} + ARM3D (spatial)": f"{flags} {ARM3D} --relation_kinds spatial",
        f"{name} + ARM3D (both)": f"{flags} {ARM3D}",
    }


DETECTORS = {
    "VoteNet": "",
    "VoteNet + 3DRM": RM3D,
    "VoteNet + ARM3D": ARM3D,
    "MLCVNet": MLCVNET,
    "MLCVNet + 3DRM": f"{MLCVNET} {RM3D}",
    "MLCVNet + ARM3D": f"{MLCVNET} {SEMANTIC}",  # its published 64.8 is Table 6's semantic row
}
ABLATIONS = {
    "3DRM": RM3D,
    "OBM only": f"{SEMANTIC} --no_relation_attention",
    "ATM only": f"{SEMANTIC} --no_objectness_module",
    "OBM and ATM": SEMANTIC,
}
PAIRS = {"VoteNet": ""} | {
    f"{count} pairs": SEMANTIC + (f" --num_pairs {count}" if count != 8 else "")
    for count in (2, 4, 6, 8, 12, 16)
}
BLOCKS = {
    "VoteNet": "",
    "Non-local": "--attention non_local",
    "Criss-cross": "--attention criss_cross",
    "SE": "--attention se",
    "CBAM": "--attention cbam",
    "Dual": "--attention dual",
    "A-SCN": "--attention a_scn",
    "Point-Attention": "--attention point_attention",
    "CAA": "--attention caa",
    "Point Transformer": "--attention point_transformer",
    "Offset-Attention": "--attention offset",
}
MAP = means("mAP@0.25", "mAP@0.5")
ON_VOTENET, ON_MLCVNET = kinds_of_relation("VoteNet", ""), kinds_of_relation("MLCVNet", MLCVNET)
BLOCK_COSTS = costs("MB", "train s/epoch", "val s/epoch", "first block, thousand parameters")

TABLES = {
    "arm3d-1": paper_table(
        "Size and time", {"VoteNet": "", "VoteNet + ARM3D": ARM3D}, costs("MB", "s/scan")
    ),
    "arm3d-2": paper_table("Detectors and relation modules", DETECTORS, MAP),
    "arm3d-3": paper_table("Kinds of relation, AP@0.5", ON_VOTENET, by_class("AP", "0.5")),
    "arm3d-4": paper_table("Objectness module (OBM) and attention (ATM)", ABLATIONS, MAP),
    "arm3d-5": paper_table("Number of pairs", PAIRS, MAP),
    "arm3d-6": paper_table("Kinds of relation, AP@0.25", ON_MLCVNET, by_class("AP", "0.25")),
    "arm3d-7": paper_table("Kinds of relation, AP@0.5", ON_VOTENET, by_class("AP", "0.5")),
    "attention-1": paper_table("Attention blocks, AP@0.25", BLOCKS, by_class("AP", "0.25")),
    "attention-2": paper_table("Attention blocks, recall@0.25", BLOCKS, by_class("recall", "0.25")),
    "attention-3": paper_table("Attention blocks, AP@0.25", BLOCKS, by_class("AP", "0.25")),
    "attention-4": paper_table("Attention blocks, recall@0.25", BLOCKS, by_class("recall", "0.25")),
    "attention-5": paper_table("Attention blocks at IoU 0.5", BLOCKS, means("mAP@0.5", "AR@0.5")),
    "attention-6": paper_table("Size and time of the attention blocks", BLOCKS, BLOCK_COSTS),
    "tr3d": replace(
        paper_table("A detector on sparse voxels", {"TR3D": "--model tr3d"}, with_best(MAP)),
        needs_v1=False,
    ),
}


def published(table: str) -> dict[str, dict[str, dict[str, float | None]]]:
    """A table's figures as its paper prints them: by data set, row and column."""
    stored = json.loads(Path(__file__).with_name("published.json").read_bytes())[table]
    return {
        dataset: {
            row: dict(zip(part["columns"], cells, strict=True))
            for row, cells in part["rows"].items()
        }
        for dataset, part in stored.items()
    }
