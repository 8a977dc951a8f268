"""A run in a few lines, for the terminal and the batch logs. The figures are the report's."""

from collections.abc import Sequence
from pathlib import Path

from survey.core.notes import reworded
from survey.core.shapes import M2_PER_HECTARE
from survey.field.condition import COUNTED, SMALL
from survey.field.identity.change import BETTER, GONE, NEW, WORSE
from survey.field.survey import Survey
from survey.field.treatment import Prescription
from survey.outputs.reports.show import Show
from survey.outputs.reports.trust import describe_trust


def summary_lines(survey: Survey, out: Path, moved_aside: Sequence[Path]) -> list[str]:
    counts, unit = survey.counts, survey.units.unit
    found = [_counted(counts[f"{noun}s"], noun) for noun in ("plant", "frond", "gap") if counts[f"{noun}s"]]
    lines = [f"{survey.name}: {', '.join(found) or '0 plants'}."]
    if survey.units.doubt is not None:
        lines.append(survey.units.doubt)
    if survey.corrections:
        added, removed = survey.corrections["added"], survey.corrections["removed"]
        lines.append(f"Your corrections added {_counted(added, 'plant')} and removed {removed:,}.")
    if not survey.units.are_plants:
        cover = survey.totals["canopy_cover"]
        lines = [f"{survey.name}: {_counted(len(survey.units), unit)}, with {cover:.0%} canopy cover."]
        lines += [reworded(line, unit) for line in _disease_lines(survey)]
    elif counts["plants"]:
        conditions = (SMALL,) if survey.notes.bars_judging else COUNTED
        lines.append("Condition: " + ", ".join(f"{counts[name]:,} {name}" for name in conditions) + ".")
        lines += _disease_lines(survey)
    else:
        lines.append("No plant was found. Check the boundary, if any, or give --crop and --plant-size.")
    if survey.since is not None and not survey.notes.bars_judging:
        changes = ", ".join(f"{survey.change_counts[change]:,} {change}" for change in (WORSE, BETTER, NEW, GONE))
        lines.append(f"Since {survey.since.date or 'the last flight'}: {changes}.")
    lines += [_treatment_line(plan, survey) for plan in survey.prescriptions]
    if any(plan.treated_plants for plan in survey.prescriptions) and not survey.treatment.is_rate_chosen:
        lines.append(
            "Its rate is 1, which is not a dose. Before you spray, set `rate` under [treatment] in flight.toml."
        )
    lines += [f"Assumed: {assumption}" for assumption in survey.notes.assumptions]
    alerts = survey.notes.alerts
    lines += [f"Note: {remark}" for remark in survey.remarks if remark not in (survey.units.doubt, *alerts)]
    lines += [f"Your edited file is kept as {path}" for path in moved_aside]
    lines = [*(f"Warning: {alert}" for alert in alerts), *lines]
    return [*lines, f"Maps are in {out}: open project.qgz in QGIS, or report.html."]


def _disease_lines(survey: Survey) -> list[str]:
    totals = survey.totals
    on_foot, by_eye = totals["confirmed"] - totals["confirmed_by_eye"], totals["confirmed_by_eye"]
    lines = [f"Scouts confirmed disease in {_counted(on_foot, 'plant')}."] if on_foot else []
    if by_eye:
        lines.append(f"Labels by eye confirm disease in {_counted(by_eye, 'plant')}. Check them on foot.")
    if survey.notes.bars_judging:
        return [*lines, "No plant is judged, because of the imagery."]
    origin = "trained on the labels" if survey.is_trained else "a saved model"
    if survey.grading is not None:
        model, score = survey.grading.model, survey.grading.score
        lines.append(
            f"Mean severity is {totals['mean_severity']:.3g}, and it is {score.breaks[1]:g} or more in "
            f"{_counted(totals['suspects'], 'plant')} (recipe {model.recipe}, {origin})."
        )
        if not survey.treatment.severity_steps:
            lines.append("For a treatment map, set `severity_threshold` under [treatment] in flight.toml.")
        return [*lines, f"The model: {describe_trust(model).verdict}"]
    if survey.model is None:
        advice = "Label plants in review.html, or fill in to_scout.csv, to train one."
        return [*lines, f"No disease model: plants are ranked by anomaly, which is not a diagnosis. {advice}"]
    low, high = (Show.percent(totals[f"incidence_{end}"]).replace("\N{NO-BREAK SPACE}", "") for end in ("low", "high"))
    included = ", including those confirmed" if lines else ""
    name = survey.model.description.name or f"recipe {survey.model.recipe}"
    return [
        *lines,
        f"Disease is more likely than not in {_counted(totals['suspects'], 'plant')}{included} "
        f"({name}, {origin}). Between {low} and {high} of the plants are affected.",
        f"The model: {describe_trust(survey.model).verdict}",
    ]


def _treatment_line(plan: Prescription, survey: Survey) -> str:
    unit = survey.units.unit
    line = (
        f"{plan.name}.shp treats {_area(plan.treated_ha)}, {plan.saved_share:.0%} less than the whole field. "
        f"It covers {_counted(plan.treated_plants, unit)}."
    )
    if survey.any_model is None or not plan.treated_plants:
        return line
    return f"{line} {reworded(describe_trust(survey.any_model).on_treatment, unit)}".strip()


def _area(area_ha: float) -> str:
    """A trial's plots are too small for hectares."""
    return f"{area_ha * M2_PER_HECTARE:.0f} square metres" if 0 < area_ha < 0.05 else f"{area_ha:.2f} ha"


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
