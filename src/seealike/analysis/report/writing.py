"""Writing a report: one HTML page, and a folder of files for a paper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.pages import data_uri, render_page
from seealike.analysis.report.markup import latex, latex_table, markdown, markdown_table
from seealike.analysis.report.parts import Section
from seealike.core.records import DEMO
from seealike.core.text import csv_bytes
from seealike.store.files import write_atomic

WRITTEN = ".written"  # lists the files of the last report, so that no stale one stays behind


@dataclass(frozen=True)
class Report:
    """`findings` are the page's sentences, and `tables` its tables by name."""

    page: Path
    sections: Sequence[Section] = field(repr=False)
    demo: bool = False

    @property
    def findings(self) -> list[str]:
        return [finding for section in self.sections for finding in section.findings]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.name: table.rows for section in self.sections for table in section.tables}


def _references(sections: Sequence[Section]) -> dict[str, str]:
    text = Path(__file__).with_name("references.bib").read_text(encoding="utf-8")
    entries = {found[1]: found[0] for found in re.finditer(r"@\w+\{(\w+),.*?\n\}\n", text, re.S)}
    return {key: entries[key] for section in sections for key in section.cites if key in entries}


def _methods(sections: Sequence[Section], known: Sequence[str], demo: bool) -> dict[str, str]:
    tex, md = [latex(DEMO)] * demo, [markdown(DEMO)] * demo
    for section in filter(lambda section: section.methods, sections):
        keys = [key for key in section.cites if key in known]
        tex.append(latex(section.methods) + f" See~\\cite{{{','.join(keys)}}}." * bool(keys))
        md.append(markdown(section.methods) + f" See [@{'; @'.join(keys)}]." * bool(keys))
    return {"methods.tex": "\n\n".join(tex) + "\n", "methods.md": "\n\n".join(md) + "\n"}


def _document(sections: Sequence[Section], cited: bool) -> str:
    """A document that uses every file, to check them or to start from."""
    lines = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}"]
    lines += [r"\usepackage{booktabs,graphicx}", r"\begin{document}\sloppy"]
    lines += [r"\section*{Methods}", r"\input{methods}"]
    for section in sections:
        lines.append(rf"\section*{{{latex(section.title)}}}")
        lines += [latex(finding) + "\n" for finding in section.findings]
        for number, chart in enumerate(section.charts, 1):
            size = r"width=\linewidth,height=.4\textheight,keepaspectratio"
            lines.append(
                rf"\begin{{figure}}[htbp]\centering\includegraphics[{size}]{{figures/{chart.name}}}"
            )
            lines.append(
                rf"\caption{{{latex(chart.caption)}}}\end{{figure}}"
                + r"\clearpage" * (number % 8 == 0)
            )
        lines += [*(rf"\input{{tables/{table.name}}}" for table in section.tables), r"\clearpage"]
    lines += [r"\bibliographystyle{plain}\bibliography{references}"] * cited
    return "\n".join([*lines, r"\end{document}", ""])


def write_report(sections: Sequence[Section], out: Path, demo: bool) -> Report:
    """Call it within `figures.style()`."""
    references = _references(sections)
    files: dict[str, str | bytes] = {
        **_methods(sections, list(references), demo),
        "references.bib": "\n".join(references.values()),
        "report.tex": _document(sections, bool(references)),
    }
    pictures = {}
    for section in sections:
        for chart in section.charts:
            files[f"figures/{chart.name}.svg"] = svg = figures.render(chart.figure)
            files[f"figures/{chart.name}.pdf"] = figures.render(chart.figure, "pdf")
            files[f"figures/{chart.name}.csv"] = csv_bytes(chart.rows)
            pictures[chart.name] = data_uri(svg, "image/svg+xml")
        for table in section.tables:
            files[f"tables/{table.name}.tex"] = latex_table(table)
            files[f"tables/{table.name}.md"] = markdown_table(table)
            files[f"tables/{table.name}.csv"] = csv_bytes(table.rows)

    paper = out / "paper"
    before = (paper / WRITTEN).read_text().split() if (paper / WRITTEN).is_file() else []
    for name in set(before) - set(files):
        if re.fullmatch(r"(figures|tables)/[\w-]+\.\w+", name):
            (paper / name).unlink(missing_ok=True)
    for name, content in {WRITTEN: "\n".join(files), **files}.items():
        write_atomic(paper / name, content.encode() if isinstance(content, str) else content)
    page = render_page("report.html", sections=sections, pictures=pictures, demo=DEMO * demo)
    write_atomic(out / "report.html", page)
    return Report(out / "report.html", sections, demo)
