"""Markdown, LaTeX and HTML in which users' text stays text."""

import re

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

# An underscore between two letters or digits is not emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
# These pairs would be set as one dash, quotation mark or inverted mark.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=[`!?])(?=`)")
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
    # pdflatex has no Greek text, and methods are named after their weights.
    **{
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
    },
}


def markdown_text(text: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(text).split()))


def latex_text(text: object) -> str:
    escaped = "".join(_LATEX.get(mark, mark) for mark in " ".join(str(text).split()))
    return _LIGATURE.sub("{}", escaped)


def markdown_table(frame: pd.DataFrame) -> str:
    rows = [frame.columns, *frame.itertuples(index=False)]
    lines = [f"| {' | '.join(map(markdown_text, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * frame.shape[1] + "|", *lines[1:]])


def templates(package: str, folder: str) -> Environment:
    return Environment(
        loader=PackageLoader(package, folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
