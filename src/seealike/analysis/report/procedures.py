"""What a study did, for a methods section."""

from seealike.analysis.report.parts import count
from seealike.core.media import SIZE
from seealike.core.study import Study
from seealike.core.tasks import SCALE, Categorization, Listening, Selection


def _categorization(p: Categorization) -> str:
    limit = f"within {p.response_ms:g} ms, the last click counting"
    return (
        f"each trial had a fixation {p.fixation} ({p.fixation_ms:g} ms), the image "
        f"({p.image_ms:g} ms, {SIZE * p.scale} pixels, {p.visual_angle:g} degrees) and a 1/f noise "
        f"mask ({p.mask_ms:g} ms). One of 16 {p.buttons} was then clicked, "
        f"{limit if p.response_ms else 'without a time limit'}. Missed trials counted as wrong, "
        "and mistimed ones were dropped."
    )


def _selection(p: Selection) -> str:
    rated = f" They rated it from 1 to {SCALE} for {', '.join(p.ratings)}." * bool(p.ratings)
    return (
        f"each trial showed a held-out image with one concept outlined, beside {p.prototypes} "
        f"prototypes of each of its explainer's {p.candidates} concepts of most weight. Without a "
        "time limit, and blind to model and reducer, participants picked the concept's row, whose "
        f"position was balanced.{' They described the row that they picked.' * p.describe}{rated} "
        "Practice and catch trials showed drawn shapes."
    )


def procedure(study: Study) -> str:
    p = study.protocol
    rules = [f"under {p.min_screening:.0%} correct in screening"] * bool(study.screening)
    rules += [f"under {p.min_catch:.0%} on catch trials"] * bool(study.catch)
    rules += [f"one answer on over {p.max_same_response:.0%} of trials"]
    match p:
        case Categorization():
            trial = _categorization(p)
            rules += [f"over {p.max_missed:.0%} missed", f"over {p.max_late:.0%} mistimed"]
        case Selection():
            trial = _selection(p)
        case Listening():
            trial = (
                "participants set the volume on a noise, to whose level all clips were scaled. "
                "Each clip was played once over headphones, and its word was typed, with "
                f"completion from the {len(study.choices)} possible ones."
            )
            least = f"under {p.min_headphones:.0%} in a headphone check of {p.headphones} trials"
            rules[:0] = [least] * bool(p.headphones)
    return (
        f"In PsychoPy, {trial} After {len(study.practice)} practice trials with feedback and "
        f"{len(study.screening)} screening trials came {len(study.lists[0])} main and "
        f"{len(study.catch)} catch trials in random order. Each source item was asked about once, "
        f"in one of {len(study.conditions)} conditions, counterbalanced over "
        f"{count(len(study.lists), 'list')}. Sessions were excluded, by rules fixed in advance, "
        f"for any of: {', '.join(rules)}. The first trial after an interruption was dropped. "
        f"Intervals are over participants and {p.units}."
    )
