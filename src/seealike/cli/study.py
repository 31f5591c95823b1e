"""What each `seealike study` command prints."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seealike import study as studies
from seealike.cli.commands import print_report, print_table
from seealike.core.errors import SeealikeError
from seealike.core.tasks import Categorization
from seealike.store.sessions import UNFINISHED, StudyFolder


def plan(settings: Sequence[tuple[str, str]] = (), **arguments: Any) -> int:
    study = studies.plan(settings=dict(settings), **arguments)
    trials, lists, out = len(study.lists[0]), len(study.lists), Path(arguments["out"])
    print(f"Conditions ({len(study.conditions)}): {', '.join(study.conditions)}")
    print(
        f"Each session: {len(study.practice)} practice, {len(study.screening)} screening, {trials} "
        f"main and {len(study.catch)} catch trials; about {study.minutes:.0f} minutes.\n"
        f"Main trials per person and condition: {trials / len(study.conditions):.1f}.\n"
        f"Participants: {study.protocol.participants}, on {lists} lists."
    )
    if study.protocol.participants % lists:
        print(f"For the same number on every list, run a multiple of {lists}.")
    if study.demo:
        print("The stimuli come from a demonstration run: do not collect research data on them.")
    print(f"\nPut your approved consent text in {out / 'texts.toml'}. Then try it:")
    print(f'  seealike study run "{out}" --participant test --pilot')
    return 0


def _ask(question: str, flag: str) -> str:
    if not sys.stdin.isatty():
        raise SeealikeError(f"Add {flag}.")
    try:
        return input(f"{question}: ").strip()
    except EOFError:
        raise SeealikeError("No answer was typed, so nothing was started.") from None


def _ask_for_the_rest(arguments: dict[str, Any]) -> None:
    """Whoever runs participants need not know the flags."""
    protocol = StudyFolder(arguments["study"]).study.protocol
    if "participant" not in arguments:
        arguments["participant"] = _ask(
            "The participant's code, not their name", "--participant ID"
        )
    timed = isinstance(protocol, Categorization) and not arguments["pilot"]
    while timed and "screen_width_cm" not in arguments and sys.stdin.isatty():
        typed = _ask("The width of the screen's lit area, in centimetres", "--screen-width-cm")
        with suppress(ValueError):
            arguments["screen_width_cm"] = float(typed.lower().removesuffix("cm").replace(",", "."))


def run(**arguments: Any) -> int:
    _ask_for_the_rest(arguments)
    if (session := studies.run(**arguments)) is None:
        print("No consent was given, so nothing was stored.")
        return 1
    outcome, header = session.outcome(), session.header
    print(f"{header.participant} ({header.kind}, list {header.list_number}): "
          f"{len(session.rows())} of {len(session.planned)} trials saved; {outcome}.")  # fmt: skip
    if outcome == UNFINISHED:
        print("The same command carries on at the next trial.")
    return 1 if outcome == UNFINISHED else 0


def simulate(accuracies: Sequence[tuple[str, str]] = (), **arguments: Any) -> int:
    try:
        planted = {condition: float(value) for condition, value in accuracies}
    except ValueError:
        raise SeealikeError("Write --accuracy as CONDITION=0.8.") from None
    return print_report(studies.simulate(accuracies=planted, **arguments))


def status(folder: str) -> int:
    for found in studies.status(folder):
        print(f"Study {found.folder.id[:6]}")
        if len(sessions := found.sessions):
            cells = sessions.round(2).fillna("").astype(str)
            print_table([[name.replace("_", " ") for name in cells], *cells.to_numpy().tolist()])
        for kind in sorted({"human", *found.kinds}):
            print("", *found.sentences(kind), sep="\n")
            if sum(counts := found.per_list(kind)):
                print(f"Included on each list: {' '.join(map(str, counts))}")
    return 0


def import_(folders: Sequence[str], out: str = "results") -> int:
    counts = studies.import_sessions(*folders, out=out)
    print("Sessions: " + (", ".join(f"{n} {what}" for what, n in counts.items()) or "none") + ".")
    for found in studies.status(out):
        for kind in found.kinds:
            print(f"Study {found.folder.id[:6]}: {found.sentences(kind)[0]}")
    print(f'Only included human sessions are scored. For the report: seealike compare "{out}"')
    return 0


def export(**arguments: Any) -> int:
    table, out = studies.export(**arguments), Path(arguments["out"])
    print(
        f"{len(table):,} trials of {table['participant'].nunique()} sessions: {out / 'trials.csv'}"
    )
    print(f"What the columns mean: {out / 'data_dictionary.csv'}")
    return 0
