"""A study's own sections. People, pilots and simulations never share one."""

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.recognition import NATURAL, Recognition
from seealike.analysis.report.metamer_paper import people_section
from seealike.analysis.report.parts import Chart, Section, Table, count
from seealike.analysis.report.procedures import procedure
from seealike.analysis.report.selection import selection_section
from seealike.analysis.studies import WHO, Status
from seealike.core.study import Kind
from seealike.core.tasks import Selection
from seealike.store.sessions import StudyFolder

TITLES = {"human": "Study", "pilot": "Pilot of study", "simulated": "Simulation of study"}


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
    status, protocol, sections = Status(folder), folder.study.protocol, []
    for kind in status.kinds:
        name = f"study-{folder.id[:6]}-{kind}"
        section = Section(f"{TITLES[kind]} {folder.id[:6]}", status.sentences(kind))
        if kind == "human":
            included = count(sum(status.per_list()), "participant")
            section.methods = f"The study included {included}. {procedure(folder.study)}"
        else:
            section.findings.insert(
                0, f"These are {WHO[kind]}. They are not evidence, and enter no score."
            )
        if len(table := status.accuracies(kind, resamples)):
            over = f"participants and {protocol.units}"
            caption = f"Accuracy of {WHO[kind]}, with 95% intervals over {over}."
            rows = table.assign(label=table["condition"], value=table["accuracy"])
            section.charts.append(
                Chart(name, caption, figures.forest(rows, f"accuracy of {WHO[kind]}"), table)
            )
            section.tables.append(Table(name, caption, table))
        sections.append(section)
        if isinstance(protocol, Selection) and len(table):
            sections.append(selection_section(folder.scored(kind), protocol, kind, name))
        if kind != "human" and (rehearsed := recognition_in(folder, kind)):
            sections.append(people_section(rehearsed, WHO[kind], f"{name}-"))
    return sections
