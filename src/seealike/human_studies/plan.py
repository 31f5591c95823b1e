"""From a protocol and stored stimuli to a study folder that needs nothing else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from seealike.benchmarks.base import Offer
from seealike.core.errors import SeealikeError, some, suggest
from seealike.core.keys import digest, rng_for
from seealike.core.labels import CATEGORIES
from seealike.core.progress import log
from seealike.core.settings import read_toml
from seealike.core.study import Protocol, Stimulus, Study
from seealike.core.text import read_text
from seealike.human_studies.screens import icon
from seealike.human_studies.sources import Source, from_folder, from_results
from seealike.human_studies.texts import PRESETS, Texts
from seealike.store.files import write_atomic
from seealike.store.pictures import Pictures
from seealike.store.sessions import StudyFolder
from seealike.store.store import Store

INTACT = ("natural", "intact")


def load_protocol(source: Path | str, overrides: Mapping[str, Any]) -> tuple[Protocol, Path]:
    """A preset or a file, and its texts. A file may start from a `preset`, and name its `texts`."""
    presets = {path.stem: path for path in PRESETS.glob("*[0-9].toml")}
    path = presets.get(str(source), Path(source).expanduser())
    if not path.is_file():
        hint = suggest(str(source), presets)
        raise SeealikeError(
            f"No protocol '{source}'.{hint} Give {', '.join(presets)} or a TOML file."
        )
    values = read_toml(path)
    for key in ("texts", "practice_data"):
        if values.get(key):
            values[key] = str(path.parent / Path(str(values[key])).expanduser())
    values |= overrides
    if (preset := values.pop("preset", None)) is not None:
        if preset not in presets:
            raise SeealikeError(f"{path}: the presets are {', '.join(presets)}.")
        values = read_toml(presets[preset]) | values
    texts = Path(values.pop("texts", PRESETS / "texts.toml"))
    return Protocol.parse(values, str(source)), texts


def _choose_conditions(source: Source, patterns: Sequence[str] | None) -> list[str]:
    names = list(dict.fromkeys(offer.stimulus.condition for offer in source.offers))
    if patterns is None:
        return list(dict.fromkeys(o.stimulus.condition for o in source.offers if o.by_default))
    found = {p: [name for name in names if p == name or fnmatchcase(name, p)] for p in patterns}
    for pattern in (pattern for pattern in found if not found[pattern]):
        raise SeealikeError(f"No condition matches '{pattern}'. There are: {some(names, 30)}.")
    return [name for name in names if name in INTACT or any(name in f for f in found.values())]


def _dealt(offers: Sequence[Offer], seed: int) -> list[Offer]:
    """One offer per source image, in an order whose every prefix spreads over the categories."""
    distinct = {offer.stimulus.item: offer for offer in reversed(offers)}
    met: Counter[str] = Counter()
    places = {}
    for item in sorted(distinct, key=lambda item: digest(seed, item)):
        target = distinct[item].stimulus.target
        places[item] = (met[target], digest(seed, target))
        met[target] += 1
    return [distinct[item] for item in sorted(places, key=places.__getitem__)]


def _split(
    source: Source, conditions: list[str], protocol: Protocol
) -> tuple[list[Offer], list[Offer]]:
    """The main part's source images, and others for practice and screening."""
    offers = [offer for offer in source.offers if offer.stimulus.condition in conditions]
    main = _dealt(offers, protocol.seed)[: protocol.trials]
    intact = [offer for offer in source.offers if offer.stimulus.condition in INTACT]
    spare = from_folder(protocol.practice_data).offers if protocol.practice_data else []
    # In a plain folder with one condition, any image will do.
    spare = spare or [*source.spare, *intact] or (offers if len(conditions) == 1 else [])
    needed = protocol.practice + protocol.screening
    for kept in range(len(main), (len(main) - 1) // 2, -1):
        items = {offer.stimulus.item for offer in main[:kept]}
        keys = {offer.stimulus.key for offer in source.offers if offer.stimulus.item in items}
        free = [o for o in spare if o.stimulus.item not in items and o.stimulus.key not in keys]
        if len(free := _dealt(free, protocol.seed)) >= needed:
            if kept < len(main):
                log.warning(
                    "%d source images are held back for practice and screening.", len(main) - kept
                )
            return main[:kept], free[:needed]
    raise SeealikeError(
        f"Practice and screening need {needed} intact images that are not in the main part. Name "
        "a folder of them as practice_data, or lower practice and screening."
    )


def _lists(
    main: Sequence[Offer], cells: Mapping[tuple[str, str], int], conditions: list[str], seed: int
) -> list[list[int]]:
    """A Latin square: over all lists, each source image is once in each condition.

    Images of one category are neighbours, so they spread over the conditions. Where a condition
    lacks an image, as when a metamer failed, the intact one stands in.
    """
    items = [o.stimulus.item for o in sorted(main, key=lambda offer: offer.stimulus.target)]
    if len(cells) == len(items):  # each image has just one condition, so everyone sees the same
        return [sorted(cells.values())]
    order = [
        conditions[index] for index in rng_for("conditions", seed).permutation(len(conditions))
    ]
    lists = []
    for shift in range(len(order)):
        wanted = [(item, order[(place + shift) % len(order)]) for place, item in enumerate(items)]
        options = [
            [cells[item, c] for c in (condition, *INTACT) if (item, c) in cells]
            for item, condition in wanted
        ]
        lists.append([found[0] for found in options if found])
    return lists


def plan(
    protocol: Path | str,
    stimuli: Path | str,
    out: Path | str,
    *,
    benchmark: str = "",
    models: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Write a study folder. `stimuli` is a results folder, or a folder of images."""
    out, (rules, texts) = Path(out), load_protocol(protocol, settings or {})
    if any(out.glob("sessions/*/session.json")):
        raise SeealikeError(f"{out} already has sessions. Plan into a new folder.")
    font = Texts(texts).font
    if Path(stimuli, "seealike.json").is_file():
        source = from_results(Store(stimuli), benchmark, models)
    else:
        source = from_folder(stimuli)
    conditions = _choose_conditions(source, rules.conditions)
    main, others = _split(source, conditions, rules)
    items = {offer.stimulus.item for offer in main}
    shown = [
        o for o in source.offers if o.stimulus.item in items and o.stimulus.condition in conditions
    ]
    cells = {(o.stimulus.item, o.stimulus.condition): index for index, o in enumerate(shown)}
    if len(cells) < len(shown):
        raise SeealikeError(f"{stimuli} has images of one name, category and condition.")

    pictures = Pictures(out)
    for offer in sorted([*shown, *others], key=lambda offer: offer.stimulus.item):
        if pictures.save_image(offer.pixels()) != offer.stimulus.key:
            raise SeealikeError(
                f"A stimulus of '{offer.stimulus.condition}' came out differently here than when "
                "the models saw it. Plan on the machine that ran them."
            )
    catch = [CATEGORIES[index % 16] for index in range(rules.catch)]
    others_plain = [Stimulus(key=o.stimulus.key, target=o.stimulus.target) for o in others]
    study = Study(
        protocol=rules.model_copy(update={"practice_data": ""}),
        benchmark=source.benchmark,
        demo=source.demo,
        conditions=conditions,
        stimuli=[offer.stimulus for offer in shown],
        lists=_lists(main, cells, conditions, rules.seed),
        practice=others_plain[: rules.practice],
        screening=others_plain[rules.practice :],
        catch=[Stimulus(key=pictures.save_image(np.asarray(icon(c))), target=c) for c in catch],
    )
    if texts.parent != PRESETS or not (out / "texts.toml").exists():  # spare an edited copy
        write_atomic(out / "texts.toml", read_text(texts).encode())
    if font.is_relative_to(texts.parent):
        write_atomic(out / font.relative_to(texts.parent), font.read_bytes())
    StudyFolder.create(out, study)
    return study
