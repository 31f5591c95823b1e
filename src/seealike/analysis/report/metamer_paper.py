"""The analyses of Feather et al. (2023): people against models, and the proxy against people."""

from itertools import combinations

import pandas as pd

from seealike.analysis import figures
from seealike.analysis.recognition import NOT_METAMERS, Recognition
from seealike.analysis.report.parts import (
    Chart,
    Section,
    Table,
    count,
    figure,
    p_clause,
    slug,
    span,
)
from seealike.stats.ranks import ALPHA, holm

VALIDITY = {
    "spearman": "Spearman, over models and stages",
    "pearson": "Pearson, over models and stages",
    "kendall": "Kendall, over models and stages",
    "stage_mean": "Spearman, of each model's mean over stages",
    "last_stage": "Spearman, of each model's last stage",
}


def _anovas(people: Recognition) -> pd.DataFrame:
    """Each model against people; then, where stages pair up, all models together and in pairs."""
    rows = []
    for experiment, part in people.table.groupby("experiment", sort=False):
        tests = []
        alike: dict[int, list[str]] = {}
        for model, mine in part.groupby("model", sort=False):
            alike.setdefault(mine["stage"].nunique(), []).append(model)
            sides = [(model, "human_accuracy")]
            if mine["model_accuracy"].notna().any():
                both = [*sides, (model, "model_accuracy")]
                tests.append(("human_vs_model", both, people.human_vs_model(model, experiment)))
            tests.append(("stage_only", sides, people.stage_only(model, experiment)))
        for models in alike.values():
            for some in [*[models] * (len(models) > 2), *combinations(models, 2)]:
                sides = [(model, "human_accuracy") for model in some]
                tests.append(("model_by_stage", sides, people.model_by_stage(some, experiment)))
        for analysis, sides, effects in tests:
            names = "; ".join(dict.fromkeys(model for model, _ in sides))
            n = len(people.cells(sides, experiment))
            rows += [(experiment, analysis, names, n, *effect) for effect in effects]
    columns = ["experiment", "analysis", "models", "participants", "effect", "F", "df1", "df2", "p"]
    table = pd.DataFrame(rows, columns=[*columns, "partial_eta_squared", "reason"])
    table.insert(9, "p_holm", table.groupby(["experiment", "effect"])["p"].transform(holm))
    return table


def _test(row: pd.Series) -> str:
    return (
        f"F({row.df1}, {row.df2}) = {row.F:.2f}, {p_clause(row.p_holm, 'Holm p')}, "
        f"partial eta squared {row.partial_eta_squared:.2f}"
    )


def _sentence(tests: pd.DataFrame, curves: pd.DataFrame, who: str) -> str:
    main, by_stage = tests.iloc[0], tests.iloc[-1]
    where = f"In experiment {main.experiment}, " if main.experiment else ""
    models = main.models.split("; ")
    if main.reason:
        return f"{where}the effect of {main.effect} for {main.models} is undefined. {main.reason}"
    made = curves[(curves["experiment"] == main.experiment) & ~curves["stage"].isin(NOT_METAMERS)]
    means = made.groupby(["model", "observer"])["value"].mean()
    differs = main.p_holm < ALPHA
    if main.analysis == "stage_only":
        verdict = "changes" if differs else "does not reliably change"
        return (
            f"{where}the accuracy of {who} for {main.models} {verdict} with stage ({_test(main)})."
        )
    if main.analysis == "human_vs_model":
        human, model = (figure(means.get((models[0], o), float("nan"))) for o in ("human", "model"))
        verdict = "differ" if differs else "do not reliably differ"
        text = (
            f"{who} and {models[0]} {verdict} in recognising its metamers, at {human} and {model}"
        )
    else:
        values = ", ".join(f"{m} {figure(means.get((m, 'human'), float('nan')))}" for m in models)
        verdict = "differ" if differs else "do not reliably differ"
        text = f"the metamers of these models {verdict} in how well {who} recognise them: {values}"
    depends = "depends" if by_stage.p_holm < ALPHA else "does not reliably depend"
    stage = "" if by_stage.reason else f"; the gap {depends} on the stage ({_test(by_stage)})"
    return f"{where}{text} ({_test(main)}){stage}."


def people_section(people: Recognition, who: str = "people", prefix: str = "") -> Section:
    """`who` says what the participants are, and `prefix` sets their files apart."""
    anovas, curves = _anovas(people), people.curves()
    everyone = people.table.groupby("experiment")["participant"].nunique()
    section = Section(
        f"Recognition of metamers by {who}",
        methods=(
            f"Metamer recognition by {count(everyone.sum(), 'participant')} in "
            f"{count(len(everyone), 'experiment')} was analysed as proportion correct per "
            "condition, untransformed, with natural images as one level of stage where they were "
            "shown. People were compared with the generating model, scored on each participant's "
            "stimuli, by a mixed ANOVA, and models with equally many stages by a repeated-measures "
            "ANOVA. P values come from 10,000 permutations, with Holm's correction for each effect "
            "within an experiment. Intervals are over participants."
        ),
        cites=("feather2023",),
    )
    if who != "people":  # a rehearsal is not for the paper
        section.methods, section.cites = "", ()
    compared = set(anovas.loc[anovas["analysis"] == "human_vs_model", "models"])
    for (_, analysis, models), tests in anovas.groupby(
        ["experiment", "analysis", "models"], sort=False
    ):
        if analysis != "stage_only" or models not in compared:
            sentence = _sentence(tests, curves, who)
            section.findings.append(sentence[0].upper() + sentence[1:])
    left_out = anovas["experiment"].map(everyone) - anovas["participants"]
    if left_out.any():
        section.findings.append(
            f"Up to {count(left_out.max(), 'participant')} lacked a condition and were left out of "
            "a test; the table gives the number in each."
        )
    for number, (experiment, rows) in enumerate(curves.groupby("experiment", sort=False), 1):
        where = f" in experiment {experiment}" if experiment else ""
        caption = f"Recognition by {who}{where}, with 95% intervals over participants."
        labelled = rows.replace({"observer": {"human": who}})
        name = f"{prefix}recognition-{number}-{slug(experiment)}".rstrip("-")
        section.charts.append(Chart(name, caption, figures.human_vs_model(rows, who), labelled))
    section.tables.append(
        Table(
            f"{prefix}anovas",
            "Analyses of variance, with permutation tests.",
            anovas
            if who == "people"
            else anovas.replace({"analysis": {"human_vs_model": "participants_vs_model"}}),
        )
    )
    return section


def observers_section(matrix: pd.DataFrame, people: Recognition | None) -> Section:
    made = matrix[~matrix["stage"].isin(NOT_METAMERS)]
    cells = made.groupby(["model", "observer"], as_index=False, sort=False)["accuracy"].mean()
    section = Section(
        "Other models as observers",
        methods="Each observer model classified each generating model's accepted metamers. The "
        "proxy score is the unweighted mean over observers other than the generator.",
        cites=("feather2023",),
    )
    if len(others := cells[cells["model"] != cells["observer"]]):
        means = others.groupby("model")["accuracy"].mean()
        section.findings.append(
            f"Other models recognise the metamers of {means.idxmax()} most often "
            f"({figure(means.max())}) and those of {means.idxmin()} least often "
            f"({figure(means.min())}), averaged over stages. This is a proxy: no people answered."
            if means.idxmax() != means.idxmin()
            else f"Other models recognise {figure(means.max())} of the metamers on average."
        )
        caption = "Accuracy of each observer on each model's metamers, averaged over stages."
        section.charts.append(Chart("generator-by-observer", caption, figures.matrix(cells), cells))
    if people is None:
        return section
    if (points := people.beside_proxy(matrix)).empty:
        section.findings.append("People and observer models share no model and stage by name.")
        return section

    validity = people.proxy_validity(matrix)
    section.methods += (
        " It was correlated with people's mean accuracy, leaving out natural images; intervals "
        "over models and stages come from a jackknife over models."
    )
    models = count(points["model"].nunique(), "model")
    for key, scope in (
        ("spearman", f"{len(points)} stages of {models}"),
        ("stage_mean", f"the stage means of {models}"),
    ):
        rho, low, high, *_, reason = validity[key]
        interval = f" (95% interval {span(low, high)})." if not reason else f". {reason}"
        section.findings.append(
            f"Over {scope}, the proxy correlates with people at rho = {rho:z.2f}{interval}"
            if pd.notna(rho)
            else f"Over {scope}, the proxy's correlation with people is undefined. {reason}"
        )
    gap = (points["proxy"] - points["human"]).mean()
    section.findings.append(
        f"On average the proxy runs {abs(gap):.2f} {'above' if gap > 0 else 'below'} people."
    )
    rows = [(VALIDITY[key], o.value, o.low, o.high, o.reason) for key, o in validity.items()]
    table = pd.DataFrame(rows, columns=["correlation", "value", "low", "high", "reason"])
    section.tables.append(Table("proxy-validity", "How well the proxy predicts people.", table))
    caption = "The proxy against people, one point for each model and stage."
    section.charts.append(Chart("proxy-validity", caption, figures.proxy_vs_people(points), points))
    return section
