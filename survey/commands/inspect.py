"""What a flight holds, without running it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from survey.commands.options import Options
from survey.core.notes import Notes, listed
from survey.flight.config import load_settings
from survey.formats.tables import source_name
from survey.scene.checks.leaf_colour import colour_doubt, shows_leaves
from survey.scene.open import open_flight

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Inspection:
    """What was found, assumed and is wrong. `pixel_size_m` is across, then down; `files` are all that are read.

    `plots` are those of a trial. `alerts` are those of the `problems` that the pixels show.
    """

    name: str
    kind: str
    files: list[str]
    width: int
    height: int
    crs: str
    pixel_size_m: tuple[float, float]
    centre_lon: float
    centre_lat: float
    band_count: int
    wavelengths_nm: list[float]
    is_reflectance: bool
    date: str | None
    has_surface: bool
    labels_file: str | None
    blocks: list[str]
    plots: list[str]
    assumptions: list[str]
    problems: list[str]
    alerts: list[str]

    def as_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def __str__(self) -> str:
        across_m, down_m = self.pixel_size_m
        pixel = " x ".join(dict.fromkeys(f"{size_m * 100:.3g}" for size_m in self.pixel_size_m))
        centres = [f"{centre:g}" for centre in self.wavelengths_nm]
        spectrum = ", ".join(centres) if len(centres) <= 10 else f"{centres[0]} to {centres[-1]}"
        rows = {
            "Flight": self.name,
            "Imagery": self.kind,
            "Files": listed([Path(file).name for file in self.files], 6),
            "Size": f"{self.width:,} x {self.height:,} pixels of {pixel} cm, "
            f"{self.width * across_m:,.1f} x {self.height * down_m:,.1f} m",
            "Place": f"longitude {self.centre_lon:.5f}, latitude {self.centre_lat:.5f}",
            "CRS": self.crs.split('"')[1] if '"' in self.crs else self.crs,
            "Bands": f"{self.band_count}: {spectrum} nm",
            "Values": "reflectance" if self.is_reflectance else "brightness, not reflectance",
            "Date": self.date or "unknown (set `date` in flight.toml)",
            "Surface": "yes" if self.has_surface else "none",
            "Labels": Path(self.labels_file).name if self.labels_file else "none",
            "Blocks": listed(self.blocks, 6) or "no boundary",
        }
        if self.plots:
            rows["Plots"] = f"{len(self.plots):,}: {listed(self.plots, 6)}"
        lines = [f"Warning: {alert}\n" for alert in self.alerts]
        lines += [f"{title:<9}{value}" for title, value in rows.items()]
        for title, sentences in (("Assumed", self.assumptions), ("Problems", self.problems)):
            lines += ["", f"{title}:" if sentences else f"{title}: none", *(f"  - {one}" for one in sentences)]
        return "\n".join(lines)


def inspect(flight: str | Path, **options: Unpack[Options]) -> Inspection:
    """Describe a flight folder or mosaic file. Raises InputError for one that cannot be opened."""
    path, notes = Path(flight), Notes()
    opened = open_flight(path, load_settings(path, options), notes, align=False)
    if opened.basis.is_colour and opened.sample and not shows_leaves(opened.sample, may_be_dry=True):
        notes.alert(f"{colour_doubt(opened.basis.stored_nm)} Until then a run may only count the plants.")
    grid, bands = opened.scene.grid, opened.scene.bands
    lon, lat = grid.centre_lonlat
    labels = next(iter(opened.review_files), None) if opened.labels is None else opened.labels
    return Inspection(
        name=opened.name,
        kind=opened.kind,
        files=[str(file) for file in opened.files],
        width=int(grid.width),
        height=int(grid.height),
        crs=grid.crs,
        pixel_size_m=(round(grid.pixel_size_m[1], 6), round(grid.pixel_size_m[0], 6)),
        centre_lon=round(lon, 7),
        centre_lat=round(lat, 7),
        band_count=len(bands),
        wavelengths_nm=[float(centre) for centre in bands.wavelengths_nm],
        is_reflectance=bool(bands.is_reflectance),
        date=opened.date.isoformat() if opened.date else None,
        has_surface=opened.surface is not None,
        labels_file=None if labels is None else str(source_name(labels)),
        blocks=[] if opened.boundary is None else list(opened.boundary["block"]),
        plots=list(opened.plots.outlines["block"]) if opened.plots and opened.plots.is_trial else [],
        assumptions=notes.assumptions,
        problems=notes.problems,
        alerts=notes.alerts,
    )
