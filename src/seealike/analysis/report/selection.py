"""The concept-selection study: accuracy, agreement between descriptions, and ratings."""

from itertools import combinations

import numpy as np
import pandas as pd

from seealike.analysis import figures
from seealike.analysis.embeddings import embed
from seealike.analysis.report.parts import Chart, Section, Table, count, figure, p_clause, span
from seealike.analysis.studies import WHO
from seealike.core.errors import SeealikeError
from seealike.core.study import Kind
from seealike.core.tasks import Selection
from seealike.stats.participants import agreement, mean_interval, paired
from seealike.stats.ranks import ALPHA, holm

ACCURACY, AGREEMENT, BASELINE = "accuracy", "agreement", "agreement across concepts"


def _agreement(trials: pd.DataFrame, model: str, section: Section) -> dict[str, pd.DataFrame]:
    """Participants x conditions, for the same concept and for different ones of one class."""
    words = trials["description"].fillna("").map(lambda text: " ".join(text.casefold().split()))
    if not (texts := sorted(set(words) - {""})):
        return {}
    try:
        vectors, key = embed(texts, model)
    except SeealikeError as error:
        section.findings.append(f"Agreement between descriptions was not computed. {error}")
        return {}
    known = {text: v for text, v in zip(texts, vectors, strict=True) if np.isfinite(v).all()}
    if dropped := (~words.isin(known)).sum():
        section.findings.append(f"{count(dropped, 'description')} had no known word, left out.")
    section.methods += (
        f" Descriptions were lower-cased and embedded with {model} (key {key[:8]}). Agreement is "
        "the mean cosine between different people's descriptions of one concept, over concepts; "
        "its baseline is that between different concepts of one class. Both were tested on "
        "jackknife pseudo-values of participants."
    )
    found: dict[str, dict[str, pd.Series]] = {AGREEMENT: {}, BASELINE: {}}
    for condition, rows in trials[words.isin(known)].groupby("condition"):
        mine, people = np.array([known[text] for text in words[rows.index]]), rows["observer"]
        found[AGREEMENT][condition] = agreement(mine, people, rows["picked"])
        found[BASELINE][condition] = agreement(mine, people, rows["group"], unlike=rows["picked"])
    return {name: pd.DataFrame(columns) for name, columns in found.items()}


def _differences(measures: dict[str, pd.DataFrame], trials: pd.DataFrame) -> pd.DataFrame:
    """Reducers within a model, and models within a reducer. NMF and semi-NMF count as one."""
    about = trials.drop_duplicates("condition").set_index("condition").sort_index()
    model, reducer = about["generator"], about["stage"].str.removeprefix("semi_")
    pairs = [
        (a, b)
        for a, b in combinations(about.index, 2)
        if model[a] == model[b] or reducer[a] == reducer[b]
    ]
    rows = [
        (name, a, b, *paired(table[a], table[b]))
        for name, table in measures.items()
        for a, b in pairs
        if name != BASELINE and a in table and b in table
    ]
    columns = ["measure", "condition", "other", "difference", "low", "high", "participants", "p"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_holm=table.groupby("measure")["p"].transform(holm))


def selection_section(trials: pd.DataFrame, protocol: Selection, kind: Kind, name: str) -> Section:
    section = Section(f"Concepts, to {WHO[kind]}", cites=("zhang2021", "holm1979"))
    section.methods = (
        "Reducers were compared within each model, and models within each reducer, by paired t "
        "tests on participants' means, with Holm's correction within each measure. These tests "
        "generalise to other people, on the same concepts."
    )
    columns = {ACCURACY: "correct"} | {r: f"rating_{r}" for r in protocol.ratings}
    measures = {
        measure: trials.astype({column: float}).pivot_table(column, "observer", "condition")
        for measure, column in columns.items()
    }
    if protocol.describe:
        measures |= _agreement(trials, protocol.embedding_model, section)
    if kind != "human":
        section.methods = ""
    means = pd.DataFrame(
        [(m, c, *mean_interval(table[c])) for m, table in measures.items() for c in table],
        columns=["measure", "condition", "value", "low", "high", "participants"],
    )

    section.findings.insert(
        0, f"Guessing picks the right row {1 / protocol.candidates:.0%} of the time."
    )
    differences = _differences(measures, trials)
    for row in differences.dropna(subset="p").itertuples():
        if row.measure in (ACCURACY, AGREEMENT) or row.p_holm < ALPHA:
            verdict = "is above" if row.difference > 0 else "is below"
            section.findings.append(
                f"For {WHO[kind]}, in {row.measure}, {row.condition} "
                f"{verdict if row.p_holm < ALPHA else 'cannot be told from'} {row.other}: a "
                f"difference of {figure(row.difference)} (95% interval {span(row.low, row.high)}; "
                f"{p_clause(row.p_holm, 'Holm p')})."
            )
    if protocol.describe and means.query("measure == @AGREEMENT")["value"].isna().any():
        section.findings.append("Agreement needs two people to have described the same concept.")
    drawn = {"descriptions": (AGREEMENT, BASELINE), "ratings": protocol.ratings}
    for part, names in drawn.items():
        if len(rows := means[means["measure"].isin(names)].dropna(subset="value")):
            label = "cosine between descriptions" if part == "descriptions" else "mean rating"
            chart = figures.forest(
                rows.assign(label=rows["measure"] + ": " + rows["condition"]), label
            )
            caption = f"The {part} of {WHO[kind]}, with 95% intervals over participants."
            section.charts.append(Chart(f"{name}-{part}", caption, chart, rows))
    caption = f"Means of {WHO[kind]}, with 95% intervals over participants alone."
    section.tables.append(Table(f"{name}-measures", caption, means))
    if len(differences):
        caption = "Paired differences. The intervals are not corrected; Holm p is."
        section.tables.append(Table(f"{name}-differences", caption, differences))
    return section
