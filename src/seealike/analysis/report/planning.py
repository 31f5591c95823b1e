"""How large a study must be."""

from seealike.analysis import figures
from seealike.analysis.report.parts import Chart, Section, Table
from seealike.stats.power import Power


def power_section(plan: Power) -> Section:
    table, (low, high) = plan.simulate(), plan.means
    measure = plan.measure.replace("_", " ")
    if plan.measure == "accuracy":
        trials, test = "trials per condition", "a paired t test on participants"
    else:
        trials = "images"
        test = f"a z test over images and participants, with everyone {plan.accuracy:.0%} correct"
    section = Section(
        "Power",
        methods=(
            f"Power was estimated from {plan.simulations:,} simulated studies of each size, for "
            f"{measure} of {low:g} against {high:g}. Simulated participants' true values had an SD "
            f"of {plan.participant_sd:g}, and correlated at {plan.correlation:g} between the two "
            f"conditions. The test was {test}, two-sided at alpha = {plan.alpha:g}."
        ),
    )
    goal = f"a difference of {plan.difference:g} in {measure} with {plan.target:.0%} power"
    for size, rows in table.groupby("trials"):
        if len(enough := rows[rows["power"] >= plan.target]):
            need = f"{enough['participants'].iloc[0]} participants find"
        else:
            need = f"even {rows['participants'].max()} participants do not find"
        best = enough.iloc[0] if len(enough) else rows.iloc[-1]
        section.findings.append(
            f"With {size:,} {trials}, {need} {goal} (simulated: {best.power:.0%})."
        )
    caption = "The share of simulated studies that find the difference."
    section.charts.append(Chart("power", caption, figures.power(table, trials, plan.target), table))
    wide = table.pivot(index="participants", columns="trials", values="power")
    wide = wide.rename(columns=lambda size: f"{size} {trials.split()[0]}").reset_index()
    section.tables.append(Table("power", caption, wide))
    return section
