"""How far a model can be trusted, in plain words."""

from dataclasses import dataclass

from survey.field.totals.incidence import HeldOutCalls
from survey.models.model import Model
from survey.models.severity.model import SeverityModel

# The least that both the catch rate and the all-clear rate must reach, at the low end of their intervals.
_VERDICTS = (
    (0.85, "Reliable on the ground it was tested on. Still look at a plant before you act on it."),
    (0.65, "A good guide to where to go, but check flagged plants on foot before you act on them."),
    (0.0, "Only a rough guide so far. Check every flagged plant on foot before you act on it, and label more plants."),
)
# The least that a severity model's concordance must reach, at the low end of its interval.
_SEVERITY_VERDICTS = (
    (0.85, "Close to the scouts' scores on the ground it was tested on."),
    (0.55, "A good guide for blocks and patches. For any one plant, go by its interval."),
    (-float("inf"), "Only a rough guide so far. Check on foot before you act on it, and score more plants."),
)

_DRAFT = "It is a draft: check its plants on foot, label them and run again before you use it."


@dataclass(frozen=True, slots=True)
class Trust:
    verdict: str
    is_weak: bool
    evidence: list[str]

    @property
    def on_treatment(self) -> str:
        return _DRAFT if self.is_weak else ""


def describe_trust(model: Model) -> Trust:
    if isinstance(model, SeverityModel):
        return _severity_trust(model)
    calls = HeldOutCalls.of(model)
    sick, healthy = calls.caught + calls.missed, calls.cleared + calls.false_alarms
    if not sick or not healthy:
        return Trust("This model carries no test results, so nothing says that it can be trusted.", True, [])
    scores = model.validation["scores"]
    caught, cleared = scores["sensitivity"], scores["specificity"]
    least, verdict = next(row for row in _VERDICTS if min(caught["low"], cleared["low"]) >= row[0])
    evidence = [
        f"It was tested on {sick + healthy:,.0f} labelled plants, each judged by a model that had not seen it.",
        f"It caught {calls.caught:,.0f} of the {sick:,.0f} diseased ones. Expect it to catch between "
        f"{100 * caught['low']:.0f} and {100 * caught['high']:.0f} of every 100 like them.",
        f"It wrongly flagged {calls.false_alarms:,.0f} of the {healthy:,.0f} healthy ones. Expect between "
        f"{100 * (1 - cleared['high']):.0f} and {100 * (1 - cleared['low']):.0f} false alarms in every 100.",
        "It knows only what the scouts could see and name, with this camera, crop and season. Infection that is "
        "fainter than in the labelled plants will be missed more often.",
    ]
    return Trust(verdict, least == 0, evidence)


def _severity_trust(model: SeverityModel) -> Trust:
    concordance, scale = model.validation["scores"]["concordance"], model.scale
    least, verdict = next(row for row in _SEVERITY_VERDICTS if concordance["low"] >= row[0])
    evidence = [
        f"It was tested on {model.validation['samples']:,} scores from {scale.lowest:g} to {scale.highest:g}, each "
        "predicted by a model that had not seen it.",
        f"Its usual error (RMSE) was {model.rmse:.2g}, and its concordance with the scouts {concordance['value']:.2f}.",
        "It knows only what the scouts scored, with this camera, crop and season. Another day's light can shift the "
        "whole map, so score a few plants on every flight.",
    ]
    return Trust(verdict, least < 0, evidence)
