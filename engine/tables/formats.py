"""A finished table as Markdown, LaTeX and CSV."""

import csv
import io
import re
import statistics
from typing import NamedTuple

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


class Cell(NamedTuple):
    runs: list[float]
    published: float | None

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.runs) if len(self.runs) > 1 else None

    def text(self, digits: int) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:.{digits}f}"
        return f"{statistics.mean(self.runs):.{digits}f}{spread}"


def table_texts(caption: str, cells: dict[str, dict[str, Cell]]) -> dict[str, str]:
    """The text of each file, by its suffix."""
    columns = list(next(iter(cells.values())))
    rows = [["", *columns]]
    for name, row in cells.items():
        rows.append([name, *(row[key].text(3 if key == "s/scan" else 1) for key in columns)])
        theirs = [row[key].published for key in columns]
        if any(theirs):
            rows.append([f"{name}, published", *("" if x is None else str(x) for x in theirs)])
    return {".md": _markdown(caption, rows), ".tex": _latex(caption, rows), ".csv": _csv(cells)}


def _markdown(caption: str, rows: list[list[str]]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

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
            # A spreadsheet would run a class name that starts like a formula.
            column = "'" + column if column.startswith(("=", "+", "-", "@")) else column
            mean = statistics.mean(cell.runs)
            writer.writerow([name, column, mean, cell.spread, len(cell.runs), cell.published])
    return text.getvalue()
