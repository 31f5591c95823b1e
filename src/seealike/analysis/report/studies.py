"""A study's own sections. People, pilots and simulations never share one."""

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.recognition import NATURAL, Recognition
from seealike.analysis.report.metamer_paper import people_section
from seealike.analysis.report.parts import Chart, Section, Table, count
from seealike.analysis.studies import WHO, Status
from seealike.core.study import Kind, Study
from seealike.store.sessions import StudyFolder

TITLES = {"human": "Study", "pilot": "Pilot of study", "simulated": "Simulation of study"}


def _methods(study: Study) -> str:
    p = study.protocol
    answer = (
        f"within {p.response_ms:g} ms, the last click counting"
        if p.response_ms
        else "without a time limit"
    )
    rules = [f"under {p.min_screening:.0%} correct in screening"] * bool(study.screening)
    rules += [f"under {p.min_catch:.0%} on catch trials"] * bool(study.catch)
    rules += [
        f"one answer on over {p.max_same_response:.0%} of trials",
        f"over {p.max_missed:.0%} missed",
    ]
    return (
        f"In PsychoPy, each trial had a fixation {p.fixation} ({p.fixation_ms:g} ms), the image "
        f"({p.image_ms:g} ms, {224 * p.scale} pixels, {p.visual_angle:g} degrees) and a 1/f noise "
        f"mask ({p.mask_ms:g} ms). One of 16 {p.buttons} was then clicked, {answer}. After "
        f"{len(study.practice)} practice trials with feedback and {len(study.screening)} screening "
        f"trials came {len(study.lists[0])} main and {len(study.catch)} catch trials in random "
        f"order. Each source image was seen once, in one of {len(study.conditions)} conditions, "
        f"counterbalanced over {count(len(study.lists), 'list')}. Sessions were excluded, by rules "
        f"fixed in advance, for {', '.join(rules)}, or over {p.max_late:.0%} mistimed. Mistimed "
        "trials and the first after an interruption were dropped, and missed ones counted as "
        "wrong. Intervals are over participants and images."
    )


def recognition_in(folder: StudyFolder, kind: Kind) -> Recognition | None:
    """A metamer study's table of participants, from the study's own record of the models."""
    trials = folder.scored(kind)
    if folder.study.benchmark != "metamers" or trials.empty:
        return None
    rows = [
        (model, s.stage or NATURAL, s.key, s.condition, s.target, answer)
        for s in folder.study.stimuli
        for model, answer in s.answers.items()
    ]
    stimuli = pd.DataFrame(
        rows, columns=["model", "stage", "stimulus", "condition", "target", "answer"]
    )
    order = {name: place for place, name in enumerate(folder.study.conditions)}
    stimuli["stage_index"] = stimuli["condition"].map(order)
    return Recognition.from_trials(
        trials[["observer", "stimulus", "condition", "response"]], stimuli
    )


def study_sections(folder: StudyFolder, resamples: int) -> list[Section]:
    status, sections = Status(folder), []
    for kind in status.kinds:
        name = f"study-{folder.id[:6]}-{kind}"
        section = Section(f"{TITLES[kind]} {folder.id[:6]}", status.sentences(kind))
        if kind == "human":
            included = count(sum(status.per_list()), "participant")
            section.methods = f"The study included {included}. {_methods(folder.study)}"
        else:
            section.findings.insert(
                0, f"These are {WHO[kind]}. They are not evidence, and enter no score."
            )
        if len(table := status.accuracies(kind, resamples)):
            caption = f"Accuracy of {WHO[kind]}, with 95% intervals over participants and images."
            rows = table.assign(label=table["condition"], value=table["accuracy"])
            section.charts.append(
                Chart(name, caption, figures.forest(rows, f"accuracy of {WHO[kind]}"), table)
            )
            section.tables.append(Table(name, caption, table))
        sections.append(section)
        if kind != "human" and (rehearsed := recognition_in(folder, kind)):
            sections.append(people_section(rehearsed, WHO[kind], f"{name}-"))
    return sections
