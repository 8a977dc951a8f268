"""Real fields among trees, grass and other crops, flown with no boundary: what is mapped, and what is sprayed.

The fields are cut from the `coconut` mosaic, and their outlines are model-labelled. Three patches in each are painted
yellow, and 60 points are labelled.

python benchmarks/field_edges.py [--out FOLDER] [FIELD ...]
"""

import argparse
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely
from harness import REAL_DATA, print_header, print_row

import survey

# The flight's row, column, height and width in the mosaic, and the field's corners as column and row.
FIELDS = {
    "pale": ((6270, 1820, 780, 930), [(2010, 6325), (2600, 6430), (2630, 6520), (2490, 6975), (1862, 6890)]),
    "rows": (
        (6900, 1980, 450, 860),
        [(2035, 6930), (2490, 6985), (2745, 7085), (2690, 7400), (2080, 7350), (1975, 7280)],
    ),
    "rough": ((6440, 2520, 600, 420), [(2665, 6440), (2830, 6440), (2930, 6510), (2880, 7040), (2490, 6980)]),
    "clearing": ((1970, 1720, 400, 380), [(1790, 2080), (1850, 2015), (1980, 2060), (1950, 2260), (1745, 2210)]),
    "palms": ((4290, 1560, 440, 520), [(1700, 4280), (2050, 4280), (1945, 4660), (1600, 4590)]),
    "strips": ((1880, 520, 560, 560), [(740, 1955), (1040, 2125), (965, 2255), (820, 2370), (580, 2235)]),
    "young": ((1180, 2300, 600, 620), [(2550, 1205), (2825, 1385), (2705, 1700), (2570, 1715), (2330, 1610)]),
    "alleys": (
        (3200, 1700, 560, 600),
        [(1910, 3205), (2180, 3350), (2075, 3660), (2050, 3760), (1800, 3740), (1810, 3400)],
    ),
}
YELLOWED = np.reshape((1.22, 1.08, 0.85), (3, 1))
# Beside the field's own edge, a sprayer's margin is no mistake.
MARGIN_M = 5


def write_flight(name, folder):
    """Returns the field, its sick ground, and the rest of the flight."""
    (row, col, height, width), corners = FIELDS[name]
    with rasterio.open(REAL_DATA / "flights" / "coconut" / "ortho.tif") as mosaic:
        window = rasterio.windows.Window(col, row, width, height)
        picture, place, crs = mosaic.read((1, 2, 3), window=window), mosaic.window_transform(window), mosaic.crs
        flown = shapely.box(*mosaic.window_bounds(window))
        field = shapely.Polygon([mosaic.transform @ corner for corner in corners]) & flown

    def points_in(shape, count):
        return gpd.GeoSeries([shape], crs=crs).sample_points(count, rng=0).explode()

    sick = points_in(field, 3).buffer(0.13 * np.sqrt(field.area)).union_all() & field
    is_sick = rasterio.features.geometry_mask([sick], (height, width), place, invert=True)
    picture[:, is_sick] = (picture[:, is_sick] * YELLOWED).clip(1, 254)
    folder.mkdir()
    with rasterio.open(folder / "ortho.tif", "w", "GTiff", width, height, 3, crs, place, "uint8") as flight:
        flight.write(picture)
    points = pd.concat([points_in(sick.buffer(-3), 15), points_in((field - sick).buffer(-3), 45)]).to_crs(4326)
    labels = pd.DataFrame({"lon": points.x, "lat": points.y, "label": ["rust"] * 15 + ["healthy"] * 45})
    labels.to_csv(folder / "scouting.csv", index=False)
    return field, sick, flown - field.buffer(MARGIN_M)


def print_field(name, folder):
    field, sick, other = write_flight(name, folder / name)
    result = survey.run(folder / name, folder / f"{name}-maps", workers=1)
    zones = [prescription.zones.query("zone == 'treat'").union_all() for prescription in result.survey.prescriptions]
    mapped, treated = result.plants.union_all(), shapely.union_all(zones)
    pairs = (mapped, field), (mapped, other), (treated, sick), (treated, other)
    print_row(name, result.record["unit"], *(f"{(found & true).area / true.area:.0%}" for found, true in pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", nargs="*", default=FIELDS)
    parser.add_argument("--out", type=Path, help="keep the flights and maps here")
    options = parser.parse_args()
    print_header("Field", "Unit", "Field mapped", "Other ground mapped", "Sick ground treated", "Other ground treated")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.fields:
            print_field(name, options.out or Path(scratch))


if __name__ == "__main__":
    main()
