"""Telling our results from other files by their content, where there is no receipt.

Release 0.1.0 kept no receipts, and a folder can be copied without its hidden files.
"""

import re
from pathlib import Path

SIGNATURES = {
    "run.json": rb'\{\s+"command": \[.*"versions": \{\s+"votelab": ',
    "metrics.jsonl": rb'(\{"epoch": \d+, "loss": [^,]+, "scenes": \d+, "seconds": [^\n]+\}\n)+\Z',
    "metrics.json": rb'\{\s+"[\d.e-]+": \{\s+"mAP": .*"protocol": \{\s+"name": ',
    "result.json": rb'\{\s+"[\d.e-]+": \{\s+"mAP": .*"costs": \{\s+"MB": ',
    "report.html": rb"<!doctype html>.*<h2>Precision against recall</h2>.*<h2>Errors at IoU ",
}
# Unlike labels, every box has a score. Unlike the demo's results, the file names no source.
PREDICTIONS = (
    rb'\{"format_version": 1,\n("transform": [^\n]+\n)?"boxes": \['
    rb'(\n  \{"label": "[^\n]+", "score": [^\n]++)*+\n\]\}\n\Z'
)


def is_result(file: Path) -> bool:
    return file.name in SIGNATURES and _matches(SIGNATURES[file.name], file)


def is_prediction(file: Path) -> bool:
    metrics = file.parent.parent / "metrics.json"
    return metrics.is_file() and is_result(metrics) and _matches(PREDICTIONS, file)


def _matches(signature: bytes, file: Path) -> bool:
    return re.match(signature, file.read_bytes(), re.DOTALL) is not None
