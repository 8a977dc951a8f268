"""Boundaries, labels and corrections in the formats that people bring."""

import datetime

import geopandas as gpd
import openpyxl
import pytest
import shapely
from affine import Affine
from map_files import kml, save_layer, save_workbook, save_zip

from survey.core.errors import InputError
from survey.core.grid import Grid
from survey.core.notes import Notes
from survey.flight.field_files.boundary import read_boundary
from survey.flight.field_files.companions import find_companion, note_unused
from survey.flight.field_files.correction_files import read_corrections
from survey.flight.field_files.label_files import read_labels
from survey.formats import archives, workbooks
from survey.formats.vectors import read_vectors

X, Y = 700_000, 300_000
GRID = Grid(1000, 1000, Affine(1, 0, X, 0, -1, Y + 1000), "EPSG:32647")
FORMATS = [".kml", ".kmz", ".gpx", ".zip", ".xlsx", ".csv"]
WORDS = ("healthy", "rust")
PINS = [shapely.Point(X + 10 * step, Y + 7) for step in (1, 2, 3)]


def box(west, south, east, north):
    return shapely.box(X + west, Y + south, X + east, Y + north)


def line(*xy):
    return shapely.LineString([(X + x, Y + y) for x, y in xy])


def layer_of(shapes, **columns):
    return gpd.GeoDataFrame(columns, range(len(shapes)), geometry=shapes, crs=GRID.crs)


def areas_of(path):
    blocks, _ = read_boundary(path, GRID, notes := Notes())
    return dict(zip(blocks["block"], blocks.area.round(-1), strict=True)), " ".join(notes.texts)


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_and_a_cut_file_is_refused(tmp_path, suffix):
    blocks = layer_of([box(0, 0, 100, 100), box(100, 0, 300, 100)], name=["Côte", "B"])
    boundary = save_layer(blocks, tmp_path / f"a{suffix}")
    assert areas_of(boundary)[0] == {"Côte": 10_000, "B": 20_000}
    scouting = save_layer(layer_of(PINS, label=["healthy", "rust", "rust"]), tmp_path / f"b{suffix}")
    labels = read_labels(scouting, GRID, WORDS)
    assert list(labels["label"]) == ["healthy", "rust", "rust"]
    assert shapely.distance(labels.to_crs(GRID.crs).geometry.to_numpy(), PINS).max() < 0.01
    edits = save_layer(
        layer_of([box(20, 0, 29, 9), box(0, 0, 9, 9)], action=["Add", "remove"]), tmp_path / f"c{suffix}"
    )
    corrections = read_corrections(edits, GRID, Notes())
    assert list(corrections["action"]) == ["add", "remove"]
    assert corrections.to_crs(GRID.crs).area.to_numpy() == pytest.approx(81, abs=0.1)
    boundary.write_bytes(boundary.read_bytes()[:-30])
    with pytest.raises(InputError):
        read_boundary(boundary, GRID)


@pytest.mark.parametrize("order", [1, -1])
def test_an_outline_around_blocks_keeps_only_the_ground_between_them(tmp_path, order):
    shapes = [box(0, 0, 400, 100), box(0, 0, 300, 100), box(0, 0, 100, 100), box(100, 0, 300, 101)]
    layer = layer_of(shapes, name=["Farm", "Division", "A", "B"])[::order]
    areas, said = areas_of(save_layer(layer, tmp_path / "a.gpkg"))
    assert areas == {"Farm": 10_000, "A": 10_000, "B": 20_200}
    assert "`Farm` lies around" in said and "`Division` lies around other polygons, and is left out" in said


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    layer = layer_of([box(0, 0, 100, 100), box(100, 0, 300, 100)], name=["Côte", "Co\N{COMBINING CIRCUMFLEX ACCENT}te"])
    assert areas_of(save_layer(layer, tmp_path / "a.csv"))[0] == {"Côte": 30_000}


def test_shared_ground_goes_to_the_first_block(tmp_path):
    layer = layer_of([box(0, 0, 200, 100), box(180, 0, 280, 100), box(0, 0, 200, 100)], name=list("ABC"))
    areas, said = areas_of(save_layer(layer, tmp_path / "a.gpkg"))
    assert areas == {"A": 20_000, "B": 8_000}
    assert "`B` overlaps" in said and "`C` has no ground" in said


def test_the_outline_of_a_trial_is_not_a_plot(tmp_path):
    shapes = [box(0, 0, 40, 10), *(box(5 * step, 1, 5 * step + 4, 9) for step in range(6))]
    layer = layer_of(shapes, plot_id=[None, *"abcdef"], variety=[None, *"uvwxyz"])
    _, plots = read_boundary(save_layer(layer, tmp_path / "a.gpkg"), GRID)
    assert (plots.is_trial, list(plots.outlines["block"])) == (True, list("abcdef"))
    assert list(plots.columns["variety"]) == list("uvwxyz")


@pytest.mark.parametrize("suffix", [".geojson", ".gpx"])
def test_a_walk_that_nearly_closes_is_an_outline_and_a_road_is_named(tmp_path, suffix):
    walk = line((0, 0), (100, 0), (100, 100), (0, 100), (0, 0.5))
    three_sides = line((200, 0), (300, 0), (300, 100), (200, 100))
    out_and_back = line((400, 0), (600, 0), (600, 0.5), (400, 1))
    layer = layer_of([walk, three_sides, out_and_back], name=list("ABC"))
    areas, said = areas_of(save_layer(layer, tmp_path / f"a{suffix}"))
    assert areas == {"A": 10_000}
    assert "0.5 m from its start" in said and "left out: feature 2, feature 3" in said
    with pytest.raises(InputError, match="no line that comes back"):
        read_boundary(save_layer(layer[1:], tmp_path / f"b{suffix}"), GRID)


def test_a_walk_with_a_pause_is_one_outline(tmp_path):
    walk = shapely.MultiLineString([line((0, 0), (100, 0), (100, 60)), line((100, 70), (100, 100), (0, 100), (0, 3))])
    assert areas_of(save_layer(layer_of([walk]), tmp_path / "a.gpkg"))[0] == {"1": 10_000}


@pytest.mark.parametrize(
    ("columns", "naming"),
    [
        ({"OBJECTID": [1, 2], "Shape_Area": [1.2345, 2.5], "Talhão": ["N", "S"]}, "Talhão"),
        ({"id": [1, 2], "FARM_NAME": "Hill", "FIELD_NAME": ["N", "S"]}, "FIELD_NAME"),
        ({"Id": [0, 0], "made": ["2026-01-02", "2026-01-03"], "ref": ["N", "S"]}, "ref"),
        ({"name": "Hill estate", "Petak": [7, 8]}, "Petak"),
        ({"id": [7, 8], "remark": ["wet", "dry"]}, "id"),
        ({"BLOK": ["N", "S"], "name": ["a", "b"]}, "BLOK"),
        ({"field_area": [3, 4], "crop": "maize"}, None),
    ],
)
def test_the_naming_column_is_found_and_stated(tmp_path, columns, naming):
    layer = layer_of([box(0, 0, 100, 100), box(100, 0, 300, 100)], **columns)
    areas, said = areas_of(save_layer(layer, tmp_path / "a.geojson"))
    assert list(areas) == [str(name) for name in columns.get(naming, [1, 2])]
    assert (f"named by `{naming}`" if naming else "numbered") in said


def test_wkt_in_any_system_and_of_any_length(tmp_path):
    circle = shapely.Point(X + 500, Y + 500).buffer(2000, quad_segs=2000)
    (tmp_path / "a.csv").write_text(f'name,outline\nA,"{circle.wkt}"\n')
    assert areas_of(tmp_path / "a.csv")[0] == {"A": pytest.approx(circle.area, rel=1e-4)}
    mercator = layer_of([box(0, 0, 100, 100)]).to_crs(3857).geometry[0].wkt.replace(",", ",\n")
    (tmp_path / "a.wkt").write_text(f"SRID=3857;{mercator}\n")
    assert areas_of(tmp_path / "a.wkt")[0] == {"1": 10_000}


def test_corners_in_a_sheet_are_joined_unless_their_order_is_lost(tmp_path):
    corners = [(0, 0), (100, 0), (100, 100), (0, 100), (200, 0), (300, 0), (300, 100)]
    rows = [[block, X + x, Y + y] for block, (x, y) in zip("AAAABBB", corners, strict=True)]
    path = save_workbook(tmp_path / "a.xlsx", {"Corners": [["Block", "Easting", "Northing"], *rows]})
    assert areas_of(path)[0] == {"A": 10_000, "B": 5_000}
    save_workbook(path, {"Corners": [["Block", "Easting", "Northing"], rows[1], rows[0], *rows[2:]]})
    with pytest.raises(InputError, match="in their order"):
        read_boundary(path, GRID)


def test_only_known_words_on_pins_are_labels(tmp_path):
    names = ["Healthy 012", "rust?", "Untitled Placemark", "Untitled Placemark", "rust"]
    path = save_layer(layer_of([*PINS, PINS[0], line((0, 0), (50, 0))], name=names), tmp_path / "a.kml")
    assert list(read_labels(path, GRID, WORDS, notes := Notes())["label"]) == ["healthy"]
    assert "(4): Untitled Placemark, rust?" in notes.problems[0]
    path.write_text(path.read_text().replace("My Places", "Rust"))
    assert list(read_labels(path, GRID, WORDS)["label"]) == ["healthy", "rust", "rust", "rust"]


def test_kml_keeps_its_columns_and_holes_and_refuses_a_mistyped_position(tmp_path):
    ring = "<LinearRing><coordinates>{0},{0} {1},{0} {1}, {1} {0},{1}</coordinates></LinearRing>"
    (path := tmp_path / "a.kml").write_text(
        '<kml xsi:a="b"><Placemark>'
        '<ExtendedData><SchemaData><SimpleData name="BLOK">7</SimpleData></SchemaData></ExtendedData>'
        "<MultiGeometry><Point><coordinates>1,1</coordinates></Point><Polygon>"
        f"<outerBoundaryIs>{ring.format(0, 3)}</outerBoundaryIs><innerBoundaryIs>{ring.format(1, 2)}</innerBoundaryIs>"
        "</Polygon></MultiGeometry></Placemark></kml>"
    )
    layer = read_vectors(path)
    assert (layer["blok"][0], layer.geometry[0].area) == ("7", 8)
    path.write_text(kml([("a", shapely.Point(1, 2))]).replace("2.0", "2.O"))
    with pytest.raises(InputError, match=r"2\.O"):
        read_vectors(path)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [["March"], [], ["Plot", "Severity", "Date"], [101.0, 0.3, datetime.datetime(2027, 2, 1)]]
    path = save_workbook(
        tmp_path / "a.xlsx", {"Key": [["Severity", "Means"], [1, "slight"]], "Plots": rows, "Sheet3": []}
    )
    workbook = openpyxl.load_workbook(path)
    workbook["Plots"]["B4"].number_format = "0%"
    workbook.save(path)
    (tmp_path / "a.csv").write_text("March\n\nPlot,Severity,Date\n101,30,2027-02-01\n")
    assert read_labels(path, GRID).equals(read_labels(tmp_path / "a.csv", GRID))
    with pytest.raises(InputError, match="March, April"):
        read_labels(save_workbook(path, {"March": rows, "April": rows}), GRID)


def test_limits_on_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "UNPACKED_LIMIT_MB", 1)
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_CELLS", 3)
    for suffix in (".zip", ".kmz", ".xlsx"):
        with pytest.raises(InputError, match="limit of 1 MB"):
            read_labels(save_zip(tmp_path / f"a{suffix}", {"doc.kml": " " * 2**21}), GRID)
    with pytest.raises(InputError, match="limit of 3 cells"):
        read_labels(save_workbook(tmp_path / "a.xlsx", {"a": [["plant_id", "label"]] * 2}), GRID)


@pytest.mark.parametrize(
    ("names", "kind", "used"),
    [
        (["field_boundary.kml", "Scouting March.xlsx"], "boundary", "field_boundary.kml"),
        (["Boundaries.ZIP", "boundary_old.kml", "North.kmz"], "boundary", "Boundaries.ZIP"),
        (["boundary.shp", "boundary.zip", "farm boundary.gpkg"], "boundary", "boundary.shp"),
        (["scouting.csv", "scouting.xlsx", "labels.csv"], "scouting", "scouting.csv"),
        (["field_boundary.kml", "plot_boundary.kml", "boundary.dxf", "boundary/x.shp"], "boundary", None),
    ],
)
def test_a_file_that_looks_meant_for_us_is_used_or_named(tmp_path, names, kind, used):
    files = [tmp_path / name for name in [*names, "notes.txt", "cameras.json"]]
    found = find_companion([file for file in files if file.parent == tmp_path], kind)
    assert found == (tmp_path / used if used else None)
    note_unused(files, tmp_path, [found] if found else [], notes := Notes())
    named = {name for text in notes.problems for name in text.partition(": not used")[0].split(", ")}
    assert named == set(names) - {used}


def test_a_table_of_labels_is_named_whatever_it_is_called(tmp_path):
    (tmp_path / "ground_truth.csv").write_text("POINT_X,POINT_Y,Label\n100.8,2.7,rust\n")
    (tmp_path / "weather.csv").write_text("hour,wind\n9,3\n")
    note_unused(sorted(tmp_path.iterdir()), tmp_path, [], notes := Notes())
    assert [text.partition(":")[0] for text in notes.problems] == ["ground_truth.csv"]
    assert read_labels(tmp_path / "ground_truth.csv", GRID).geometry[0] == shapely.Point(100.8, 2.7)


def test_a_cell_that_is_merged_down_labels_each_of_its_rows(tmp_path):
    rows = [["Visit"], ["plot_id", "label"], ["A", "rust"], ["B"], ["C"], ["D"], ["E", "healthy"]]
    workbook = openpyxl.load_workbook(path := save_workbook(tmp_path / "scouting.xlsx", {"Data": rows}))
    for cells in ("A1:B1", "B3:B5"):
        workbook["Data"].merge_cells(cells)
    workbook.save(path)
    labels = read_labels(path, GRID).set_index("given_id")["label"]
    assert labels.to_dict() == {"A": "rust", "B": "rust", "C": "rust", "E": "healthy"}
