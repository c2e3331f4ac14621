"""A finished table as Markdown, LaTeX and CSV."""

import csv
import io
import re
import statistics
from typing import NamedTuple

from ...utils.spreadsheets import not_a_formula

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}


class Cell(NamedTuple):
    runs: list[float]
    published: float | None
    is_best: bool = False  # it shows the best run

    @property
    def value(self) -> float:
        return max(self.runs) if self.is_best else statistics.mean(self.runs)

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.runs) if len(self.runs) > 1 and not self.is_best else None

    def text(self, digits: int) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:.{digits}f}"
        return f"{self.value:.{digits}f}{spread}"


def table_texts(caption: str, cells: dict[str, dict[str, Cell]]) -> dict[str, str]:
    """The text of each file, by its suffix."""
    columns = [*dict.fromkeys(key for row in cells.values() for key in row)]
    rows = [["", *columns]]
    for name, row in cells.items():
        texts = {key: cell.text(3 if key == "s/scan" else 1) for key, cell in row.items()}
        rows.append([name, *(texts.get(key, "") for key in columns)])
        theirs = [cell.published for cell in row.values()]
        if any(theirs):
            rows.append([f"{name}, published", *("" if x is None else str(x) for x in theirs)])
    caption, rows = _on_one_line(caption), [[*map(_on_one_line, row)] for row in rows]
    return {".md": _markdown(caption, rows), ".tex": _latex(caption, rows), ".csv": _csv(cells)}


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(caption: str, rows: list[list[str]]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$#]|\b_|_\b", r"\\\g<0>", text)

    header, *body = ("| " + " | ".join(map(escaped, row)) + " |" for row in rows)
    rule = "|---" + "|--:" * (len(rows[0]) - 1) + "|"
    return "\n".join([escaped(caption), "", header, rule, *body, ""])


def _latex(caption: str, rows: list[list[str]]) -> str:
    escapes = str.maketrans(LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows)
    opening = [r"\begin{table}", rf"\caption{{{caption.translate(escapes)}}}"]
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", header, r"\hline", *body]
    return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}", ""])


def _csv(cells: dict[str, dict[str, Cell]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["row", "column", "mean", "std", "runs", "published"])
    for name, row in cells.items():
        for column, cell in row.items():
            figures = cell.value, cell.spread, len(cell.runs), cell.published
            writer.writerow([not_a_formula(name), not_a_formula(column), *figures])
    return text.getvalue()
