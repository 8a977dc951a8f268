"""Writes every vector map, style and report of a run."""

from pathlib import Path
from typing import Any

from survey.flight.settings import TreatmentSettings
from survey.maps.findings import Findings
from survey.maps.geojson import open_geojson


def write_maps(findings: Findings, folder: Path, treatment: TreatmentSettings) -> dict[str, Any]:
    """Write into `folder`, which already holds the rasters. Returns counts for run.json."""
    counts = {"plants": len(findings.plants), "gaps": len(findings.gaps), "fronds": 0}
    with open_geojson(folder / "plants.geojson", findings.grid) as writer:
        writer.add(findings.plants)
    with open_geojson(folder / "gaps.geojson", findings.grid) as writer:
        writer.add(findings.gaps.assign(gap_id=range(1, len(findings.gaps) + 1)))
    if findings.fronds is not None:
        with open_geojson(folder / "fronds.geojson", findings.grid) as writer:
            for batch in findings.fronds():
                writer.add(batch)
                counts["fronds"] += len(batch)
    return counts
