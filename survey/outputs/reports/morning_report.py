"""A batch's page: what failed, and then each client's fields."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from survey.outputs.escaping import render

THUMBNAIL_NAME = "thumbnail.jpg"
_TREND_FLIGHTS = 12
_TREND_PIXELS = (150, 36)

Flight = Mapping[str, Any]


def morning_page(summary: Mapping[str, Any], out: Path) -> str:
    """`summary` is the content of summary.json."""
    by_field = defaultdict(list)
    for flight in summary["flights"]:
        if flight["counts"]:
            by_field[flight["client"], flight["field"]].append(flight)
    clients = defaultdict(list)
    for (client, name), flights in sorted(by_field.items()):
        flights.sort(key=lambda flight: (flight["date"], flight["flight"]))
        latest = flights[-1]
        field = {"name": name, "flights": flights[::-1], "latest": latest, "attention": _attention(flights)}
        field |= {"trend": _trend(flights), "has_thumbnail": (out / latest["flight"] / THUMBNAIL_NAME).is_file()}
        clients[client].append(field)
    for fields in clients.values():
        fields.sort(key=lambda field: (not field["latest"]["warnings"], not field["attention"]))
    return render("batch.html", clients=clients, thumbnail=THUMBNAIL_NAME, trend_pixels=_TREND_PIXELS, **summary)


def _diseased_share(flight: Flight) -> float | None:
    counts = flight["counts"]
    mapped = counts["plants"] or counts.get("plots") or counts.get("cells")
    return counts["likely_diseased"] / mapped if mapped and counts.get("likely_diseased") is not None else None


def _trend(flights: Sequence[Flight]) -> dict[str, Any] | None:
    """The share that is likely diseased, as points of a small chart that starts at zero."""
    shares = [share for share in map(_diseased_share, flights[-_TREND_FLIGHTS:]) if share is not None]
    if len(shares) < 2:
        return None
    (width, height), top = _TREND_PIXELS, max(*shares, 0.01)
    points = [(width * number / (len(shares) - 1), height * (1 - share / top)) for number, share in enumerate(shares)]
    return {"points": [(round(x), round(y)) for x, y in points], "first": shares[0], "last": shares[-1]}


def _attention(flights: Sequence[Flight]) -> list[str]:
    """What the latest flight asks of the user."""
    latest = flights[-1]
    counts, change = latest["counts"], latest["counts"].get("change", {})
    figures = {
        "worse than on the last flight": change.get("worse"),
        "gone since the last flight": change.get("gone"),
        "likely diseased": counts.get("likely_diseased"),
        "confirmed by labels": counts.get("confirmed"),
        "dead, by their looks": counts.get("dead"),
    }
    attention = [f"{count:,} {words}" for words, count in figures.items() if count]
    if latest["recipe"] is None and counts.get("to_scout"):
        attention.append(f"no model yet: {counts['to_scout']} stops to scout")
    return attention
