"""A comparison as text, Markdown and LaTeX. Users' names stay text in each."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from tgkg.errors import printable

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
}
_LEAST_P = 0.001


def as_latex(text: str) -> str:
    """``text`` with nothing that LaTeX would take for a command."""
    return "".join(_LATEX.get(character, character) for character in printable(text))


def as_markdown(text: str) -> str:
    """The same for Markdown and the HTML in it."""
    return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", printable(text))


def cells_of(row: Mapping[str, Any], number: Callable[[str], str] = str) -> list[str]:
    """The figures of one model. ``number`` dresses each; what is not known is blank."""
    low, high = row["interval"]
    spread = "" if math.isnan(row["spread"]) else f" ± {row['spread']:.4f}"
    figures = [
        f"{row['mean']:.4f}{spread}",
        "" if math.isnan(row["difference"]) else f"{row['difference']:+.4f}",
        "" if math.isnan(low) else f"[{low:+.4f}, {high:+.4f}]",
        "" if math.isnan(row["p"]) else f"<{_LEAST_P}" if row["p"] < _LEAST_P else f"{row['p']:.3f}",
    ]
    return [str(row["seeds"]), *(figure and number(figure) for figure in figures)]


def markdown(header: list[str], rows: Mapping[str, Mapping[str, Any]], caption: str) -> str:
    """A table, and its caption under it."""
    lines = [header, [":--", *["--:"] * (len(header) - 1)]]
    lines += [[as_markdown(name), *cells_of(row)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{as_markdown(caption)}\n"


def latex(header: list[str], rows: Mapping[str, Mapping[str, Any]], caption: str) -> str:
    """A ``table`` environment, with the rules of the package booktabs."""

    def maths(figure: str) -> str:
        return "$" + figure.replace("±", r"\pm") + "$"

    def line(cells: list[str]) -> str:
        return "    " + " & ".join(cells) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"  \centering",
            f"  \\caption{{{as_latex(caption)}}}",
            f"  \\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"    \toprule",
            line(list(map(as_latex, header))),
            r"    \midrule",
            *(line([as_latex(name), *cells_of(row, maths)]) for name, row in rows.items()),
            r"    \bottomrule",
            r"  \end{tabular}",
            "\\end{table}\n",
        ]
    )
