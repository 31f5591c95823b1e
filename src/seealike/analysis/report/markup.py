"""Text and tables as LaTeX and Markdown, in which users' names stay text."""

import re
import unicodedata

from seealike.analysis.report.parts import Table

ROWS_A_PAGE = 40
LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#{}"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
ACCENTS = "\u0300\u0301\u0302\u0303\u0308"  # those that every LaTeX has


def latex(text: str) -> str:
    def escape(letter: str) -> str:
        base, *marks = list(unicodedata.normalize("NFD", letter))
        if letter.isascii():
            return LATEX.get(letter, letter if letter.isprintable() else " ")
        if ord(letter) < 256 and base.isascii() and set(marks) <= set(ACCENTS):
            return letter
        # pdfLaTeX stops at a letter that it has no font for, so it gets the code point.
        return rf"\ifdefined\Umathchar {letter}\else{{[}}U+{ord(letter):04X}{{]}}\fi{{}}"

    escaped = re.sub(r"-(?=-)", "-{}", "".join(map(escape, unicodedata.normalize("NFC", text))))
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", escaped)


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#$~^@])", r"\\\1", " ".join(text.split()))


def latex_table(table: Table) -> str:
    """Floats for `\\input`, which need booktabs and graphicx. A long table is several."""
    text, floats = table.text, []
    head = " & ".join(map(latex, text.columns))
    for start in range(0, len(text), ROWS_A_PAGE):
        rows = text.iloc[start : start + ROWS_A_PAGE].to_numpy()
        caption = "(continued)" if start else f"{latex(table.caption)}\\label{{tab:{table.name}}}"
        lines = [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{caption}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * text.shape[1]}}}\toprule",
            rf"{head} \\ \midrule",
            *(" & ".join(map(latex, row)) + r" \\" for row in rows),
            r"\bottomrule\end{tabular}}",
            r"\end{table}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\\clearpage\n".join(floats)


def markdown_table(table: Table) -> str:
    text = table.text
    rows = [list(map(markdown, row)) for row in (text.columns, *text.to_numpy())]
    rows.insert(1, ["---"] * text.shape[1])
    return f"{markdown(table.caption)}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
