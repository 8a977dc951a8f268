"""Each block's figures flight after flight, and the area under its disease progress curve."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survey.field.inheritance import FieldSources
from survey.field.store import FlightFacts

HISTORY_NAME = "history.csv"
_INCIDENCE = ("incidence", "incidence_low", "incidence_high")
_FIGURES = ("flown_ha", "plants", "canopy_cover", "dry_cover", "confirmed", *_INCIDENCE)
_CENSUS = ("small", "yellow", "dead", "gaps")


@dataclass(frozen=True, eq=False)
class BlockHistory:
    """The stored rows of the flights before the one that `facts` describes."""

    facts: FlightFacts
    earlier: list[pd.DataFrame]

    @classmethod
    def of(cls, sources: FieldSources, facts: FlightFacts) -> "BlockHistory":
        earlier = []
        for state, keys in sources.inherited(facts):
            rows = state.block_history
            if len(rows):
                # A flight may be renamed, dated anew or stitched again between two runs, but hardly two of those.
                is_rerun = sum(rows[name] == value for name, value in _naming(facts).items()) >= 2
                earlier.append(rows[rows["key"].isin(keys) & ~is_rerun])
        return cls(facts, earlier)

    def with_blocks(self, blocks: pd.DataFrame) -> pd.DataFrame:
        """All rows, with this flight's. A block that was not flown gets none; of two on one day, the last stays."""
        figures = [name for name in blocks if name in _FIGURES + _CENSUS or name.startswith(("mean_", "ground_"))]
        flown = blocks[blocks["flown_ha"] > 0]
        own = flown[figures].astype(float).assign(block=flown["block"].astype(str), key=self.facts.key)
        rows = pd.concat([*self.earlier, own.assign(**_naming(self.facts))], ignore_index=True)
        return rows[~rows.duplicated(["block", "date"], keep="last") | (rows["date"] == "")].reset_index(drop=True)


def _naming(facts: FlightFacts) -> dict[str, str]:
    return {"date": facts.date, "flight": facts.name, "imagery": facts.imagery}


def field_trend(history: pd.DataFrame, by_block: bool = False) -> pd.DataFrame:
    """The whole field's figures, or each block's, on each flight, oldest first. `when` is its date, else its name."""
    sums = ["flown_ha", "plants", "confirmed", *_CENSUS]
    weights = {"canopy_cover": "flown_ha", "incidence": "plants", "mean_severity": "plants"}
    rows = history.sort_values("date", kind="stable")
    when = rows["date"].where(rows["date"] != "", rows["flight"]).rename("when")
    groups = [when, rows["block"]] if by_block else [when]
    rows = rows.reindex(columns=[*sums, *weights]).astype(float)

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(groups, sort=False).sum(min_count=1)

    trend = pd.DataFrame({name: total(rows[name]) for name in sums})
    for name, weight in weights.items():
        trend[name] = total(rows[name] * rows[weight]) / total(rows[weight].where(rows[name].notna()))
    trend["yellow_or_dead_share"] = (trend["yellow"] + trend["dead"]) / trend["plants"]
    return trend.reset_index()


def progress_table(history: pd.DataFrame) -> pd.DataFrame:
    """The rows of history.csv: by block, then by date. `audpc` runs from a block's first date with a value."""
    dates = pd.to_datetime(history["date"])
    table = history.assign(days=(dates - dates.min()).dt.days, place=pd.factorize(history["block"])[0])
    table = table.sort_values(["place", "days"], kind="stable", ignore_index=True)
    measure = "mean_severity" if "mean_severity" in table else "incidence"
    known = table.dropna(subset=["days", measure])
    before = known.groupby("block")[["days", measure]].shift()
    strips = (known["days"] - before["days"]) * (known[measure] + before[measure]) / 2
    table["audpc"] = strips.fillna(0).groupby(known["block"]).cumsum()
    table["audpc_of"] = np.where(table["audpc"].notna(), measure, "")
    first, counts = (
        ["block", "date", "days", "flight"],
        dict.fromkeys(["days", "plants", "confirmed", *_CENSUS], "Int64"),
    )
    rest = [name for name in table if name not in (*first, "imagery", "key", "place")]
    return table[first + rest].astype({name: kind for name, kind in counts.items() if name in table}).round(6)
