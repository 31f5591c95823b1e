"""What each command prints."""

import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import seealike
from seealike.core.errors import SeealikeError
from seealike.core.labels import display
from seealike.core.media import NOUNS
from seealike.core.records import DEMO


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def _print_board(board: Any) -> None:
    marks = {"proxy": " (proxy)"}
    rows = [["model", *(c.label + marks.get(c.headline.evidence, "") for c in board.columns)]]
    for name in board.order:
        rows.append([name])
        for column in board.columns:
            e = column.entries[name].headline if name in column.entries else None
            value = e and e.status == "ok" and f"{e.value:.2f} [{e.low:.2f}, {e.high:.2f}]"
            rows[-1].append(value or (e.status if e else ""))
    print()
    print_table(rows)


def _print_results(results: "seealike.Results") -> int:
    for board in results.boards:
        _print_board(board)
    if any(board.demo for board in results.boards):
        print(f"\n{DEMO}")
    print(f"\nLeaderboard: {results.page}\nScores:      {results.page.with_name('scores.csv')}")
    for problem in results.problems:
        print(f"Failed: {problem}", file=sys.stderr)
    return 1 if results.problems else 0


def run(settings: Sequence[tuple[str, str]] = (), **arguments: Any) -> int:
    return _print_results(seealike.run(settings=dict(settings), **arguments))


def leaderboard(folders: Sequence[str], **arguments: Any) -> int:
    return _print_results(seealike.leaderboard(*folders, **arguments))


def models(pattern: str = "") -> int:
    rows = [
        [
            spec.name,
            spec.family,
            spec.regime,
            spec.licence,
            "yes" if spec.tested else "no",
            "needs a read-out" * spec.headless,
        ]
        for spec in seealike.list_models(pattern)
    ]
    print_table([["name", "family", "regime", "licence", "run on its real weights", ""], *rows])
    print(
        "\nAny timm name, torchvision:NAME, open_clip:NAME.TAG, file.py:function or trained "
        "folder works too."
    )
    return 0


def check(**arguments: Any) -> int:
    findings = seealike.check(**arguments)
    for finding in findings:
        lead = f"{finding.verdict:<8} {finding.topic:<14} "
        print(
            textwrap.fill(finding.text, 110, initial_indent=lead, subsequent_indent=" " * len(lead))
        )
    return 1 if any(finding.verdict == "error" for finding in findings) else 0


def metamers(stages: list[str], settings: Sequence[tuple[str, str]] = (), **arguments: Any) -> int:
    chosen = {key.removeprefix("metamers."): value for key, value in settings}
    chosen |= {key: arguments.pop(key) for key in ("protocol", "steps") if key in arguments}
    rows = seealike.make_metamers(stages=",".join(stages), settings=chosen, **arguments)
    verdicts = [
        [
            row.stage,
            row.file,
            f"{row.error:.3f}",
            f"failed: {row.failed}" if row.failed else "accepted",
        ]
        for row in rows.itertuples()
    ]
    print_table([["stage", "file", "error", "verdict"], *verdicts])
    out = Path(arguments["out"])
    print(f"\n{rows['accepted'].sum()} of {len(rows)} accepted, against a null of "
          f"{rows['null_pairs'].iloc[0]:,} pairs.")  # fmt: skip
    print(f"Verdicts:      {out / 'metamers.csv'}\nContact sheet: {out / 'contact_sheet.png'}")
    return 0


def explain(model: str, labels: Sequence[str] = (), **arguments: Any) -> int:
    made = seealike.explain(model, labels, **arguments)
    if made.fidelity is not None:
        cells = made.fidelity.assign(**{"class": made.fidelity["class"].map(display)}).round(3)
        print_table([[name.replace("_", " ") for name in cells], *cells.astype(str).to_numpy()])
        print(f"\nExplainer: {made.explainer}")
    print(f"Page:      {made.page}")
    return 0


def train(settings: Sequence[tuple[str, str]] = (), **arguments: Any) -> int:
    if summary := str(seealike.train(settings=dict(settings), **arguments)):
        print(summary)  # under torchrun, only the first process has one
    return 0


def compare(
    names: Sequence[str],
    models: Sequence[str] = (),
    groups: Sequence[str] = (),
    settings: Sequence[tuple[str, str]] = (),
    power: str = "",
    **arguments: Any,
) -> int:
    if len(groups) > 1 and not all("=" in group for group in groups):
        raise SeealikeError("Give --group one field, or NAME=PATTERN for each group.")
    named: dict[str, list[str]] = {}
    for name, _, patterns in (group.partition("=") for group in groups if "=" in group):
        named.setdefault(name, []).extend(patterns.split(","))
    plan = {key.removeprefix("power."): value for key, value in settings}
    plan |= {"difference": power} if power else {}
    report = seealike.compare(
        models=[*names, *models], groups=named or "".join(groups), power=plan or None, **arguments
    )
    return print_report(report)


def print_report(report: Any) -> int:
    for section in report.sections:
        print(f"\n{section.title}")
        for finding in section.findings:
            print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))
    if report.demo:
        print(f"\n{DEMO}")
    print(f"\nReport:          {report.page}\nFor the paper:   {report.page.with_name('paper')}")
    return 0


def data(action: str, names: Sequence[str], out: str = "data", mirror: str = "") -> int:
    from seealike.stimuli.model_vs_human import SETS

    if action == "list":
        rows = [
            [
                name,
                f"{s.images:,}",
                str(s.observers),
                "yes" if Path(out, name).is_dir() else "no",
                s.terms,
            ]
            for name, s in SETS.items()
        ]
        print_table([["name", "images", "people", f"in {out}", "terms of the images"], *rows])
        print(
            "\nFrom model-vs-human (Geirhos et al. 2021). `seealike data download NAME` gets one."
        )
        return 0
    if not names:
        raise SeealikeError(f"Say what to {action}, like: seealike data {action} edge")
    for folder in seealike.download(names, out, mirror) if action == "download" else names:
        images = seealike.load_images(folder)
        boxed, masked = (
            sum(bool(getattr(i, part)) for i in images.items) for part in ("boxes", "masks")
        )
        print(
            f"{folder}: {len(images.items):,} readable {NOUNS[images.modality]}s, "
            f"{len(images.labels - {''})} classes "
            f"({images.space}), {boxed:,} with boxes, {masked:,} with masks."
        )
    return 0


def study(action: str, **arguments: Any) -> int:
    from seealike.cli import study as commands

    return getattr(commands, {"import": "import_"}.get(action, action))(**arguments)
