"""The trials and lists of a study in which each person gets each source item once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from seealike.benchmarks.base import Offer
from seealike.core.errors import SeealikeError, some
from seealike.core.keys import digest, rng_for
from seealike.core.labels import CATEGORIES
from seealike.core.progress import log
from seealike.core.study import Stimulus, Study
from seealike.core.tasks import Categorization, Listening, Protocol
from seealike.human_studies.screens import icon
from seealike.human_studies.sources import (
    INTACT,
    Source,
    choose_conditions,
    from_folder,
    from_results,
)
from seealike.stimuli.playback import headphone_tones
from seealike.store.stimuli import Stimuli
from seealike.store.store import Store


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
    source: Source, conditions: list[str], protocol: Protocol, needed: int
) -> tuple[list[Offer], list[Offer]]:
    """The main part's source images, and others for practice and screening."""
    offers = [offer for offer in source.offers if offer.stimulus.condition in conditions]
    main = _dealt(offers, protocol.seed)[: protocol.trials]
    intact = [offer for offer in source.offers if offer.stimulus.condition in INTACT]
    spare = (
        from_folder(protocol.practice_data, protocol.task).offers if protocol.practice_data else []
    )
    # In a plain folder with one condition, any image will do.
    spare = spare or [*source.spare, *intact] or (offers if len(conditions) == 1 else [])
    for kept in range(len(main), (len(main) - 1) // 2, -1):
        items = {offer.stimulus.item for offer in main[:kept]}
        keys = {offer.stimulus.key for offer in source.offers if offer.stimulus.item in items}
        free = [o for o in spare if o.stimulus.item not in items and o.stimulus.key not in keys]
        if len(free := _dealt(free, protocol.seed)) >= needed:
            if kept < len(main):
                log.warning(
                    "%d source items are held back for practice and screening.", len(main) - kept
                )
            return main[:kept], free[:needed]
    raise SeealikeError(
        f"The trials around the main part need {needed} intact items that are not in it. Name "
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


def _headphone_check(rules: Listening, pictures: Stimuli) -> list[Stimulus]:
    rng = rng_for("headphones", rules.seed)
    return [
        Stimulus(key=pictures.save_stimulus(headphone_tones(place, rng)), target=str(place + 1))
        for place in rng.permutation(np.arange(rules.headphones) % 3).tolist()
    ]


def plan_items(
    rules: Categorization | Listening,
    stimuli: Path,
    benchmark: str,
    models: Sequence[str],
    pictures: Stimuli,
) -> Study:
    if Path(stimuli, "seealike.json").is_file():
        source = from_results(Store(stimuli), rules.task, benchmark, models)
    else:
        source = from_folder(stimuli, rules.task)
    usual: dict[str, bool] = {}
    for offer in source.offers:
        usual[offer.stimulus.condition] = usual.get(offer.stimulus.condition) or offer.by_default
    conditions = choose_conditions(usual, rules.conditions)
    warm_up, listening = rules.practice + rules.screening, isinstance(rules, Listening)
    main, others = _split(source, conditions, rules, warm_up + rules.catch * listening)
    items = {offer.stimulus.item for offer in main}
    shown = [
        o for o in source.offers if o.stimulus.item in items and o.stimulus.condition in conditions
    ]
    cells = {(o.stimulus.item, o.stimulus.condition): index for index, o in enumerate(shown)}
    if len(cells) < len(shown):
        raise SeealikeError(f"{stimuli} has images of one name, category and condition.")

    for offer in sorted([*shown, *others], key=lambda offer: offer.stimulus.item):
        if pictures.save_stimulus(offer.pixels()) != offer.stimulus.key:
            raise SeealikeError(
                f"A stimulus of '{offer.stimulus.condition}' came out differently here than when "
                "the models saw it. Plan on the machine that ran them."
            )
    others_plain = [Stimulus(key=o.stimulus.key, target=o.stimulus.target) for o in others]
    catch, headphones = others_plain[warm_up:], []  # a listener's catch trial is a natural clip
    if isinstance(rules, Listening):
        headphones = _headphone_check(rules, pictures)
        if unknown := sorted({s.target for s in others_plain} - set(source.vocabulary)):
            raise SeealikeError(
                f"The practice clips have other words than the study: {some(unknown)}."
            )
    else:
        names = [CATEGORIES[index % 16] for index in range(rules.catch)]
        catch = [Stimulus(key=pictures.save_stimulus(np.asarray(icon(c))), target=c) for c in names]
    return Study(
        protocol=rules.model_copy(update={"practice_data": ""}),
        benchmark=source.benchmark,
        demo=source.demo,
        conditions=conditions,
        stimuli=[offer.stimulus for offer in shown],
        lists=_lists(main, cells, conditions, rules.seed),
        practice=others_plain[: rules.practice],
        screening=others_plain[rules.practice : warm_up],
        catch=catch,
        headphones=headphones,
        vocabulary=source.vocabulary,
    )
