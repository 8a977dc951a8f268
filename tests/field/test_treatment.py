from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from made_survey import crowns_of, make_survey, with_units, write_all

from survey.core.errors import InputError
from survey.core.settings import TreatmentSettings
from survey.core.shapes import moved_shapes
from survey.field import treatment
from survey.field.treatment import prescribe


def zone_of(survey, zones):
    centres = gpd.GeoDataFrame(geometry=crowns_of(survey).centroid).to_crs(zones.crs)
    return centres.sjoin(zones, how="left")["zone"].to_numpy()


def test_the_shapefile_tiles_the_field_and_treats_only_plants_the_model_can_judge(tmp_path):
    survey = replace(make_survey(), treatment=TreatmentSettings(threshold=0.7, buffer_m=0.8, rate=250))
    plants = survey.plants
    plants.loc[200, "p_ganoderma"] = 1
    write_all(survey, tmp_path)
    (summary,) = survey.counts["treatment"]
    zones = gpd.read_file(tmp_path / "treatment.shp")
    assert zones.crs.to_epsg() == 4326 and set(zones.geom_type) == {"Polygon"}
    assert not shapely.is_ccw(zones.exterior.to_numpy()).any()
    assert dict(zip(zones["zone"], zones["rate"], strict=True)) == {"treat": 250, "visit": 0, "none": 0}

    wanted = (plants["disease_probability"] >= 0.7) | (plants.index == 200)
    assert (wanted & plants["unfamiliar"]).any()
    assert list(zone_of(survey, zones)) == list(np.select([plants["unfamiliar"], wanted], ["visit", "treat"], "none"))
    ground = zones.to_crs(survey.units.grid.crs)
    assert ground.area.sum() == pytest.approx(14_400, rel=1e-5) == ground.union_all().area
    sprayed = ground[ground["rate"] > 0].union_all()
    buffers = crowns_of(survey)[wanted & ~plants["unfamiliar"]].buffer(0.79).union_all() & survey.units.flown
    assert (buffers - sprayed - crowns_of(survey)[plants["unfamiliar"]].union_all()).area < 0.01
    assert sprayed.area < 1.1 * buffers.area
    assert summary["saved_share"] == pytest.approx(1 - sprayed.area / 14_400, abs=1e-3)


def test_a_field_cut_into_pieces_has_the_same_zones(monkeypatch):
    survey = make_survey()
    (whole,) = prescribe(survey.units, ["ganoderma"], TreatmentSettings(buffer_m=2))
    monkeypatch.setattr(treatment, "_SHAPES_IN_ONE_UNION", 10)
    (pieces,) = prescribe(survey.units, ["ganoderma"], TreatmentSettings(buffer_m=2))
    assert len(pieces.zones) > len(whole.zones)
    assert pieces.zones.groupby("zone")["area_ha"].sum().tolist() == pytest.approx(
        whole.zones.groupby("zone")["area_ha"].sum().tolist()
    )


def test_a_hole_in_the_boundary_is_never_sprayed_and_has_an_explicit_zero():
    survey = make_survey()
    pond = moved_shapes(shapely.box(10, 10, 30, 30), survey.units.grid.transform)
    (plan,) = with_units(
        survey, blocks=survey.units.blocks.set_geometry(survey.units.blocks.difference(pond))
    ).prescriptions
    assert plan.zones[plan.zones["rate"] == 0].intersection(pond).area.sum() == pytest.approx(pond.area)


def test_without_a_boundary_a_plant_at_the_edge_of_the_flight_is_treated_whole():
    survey = make_survey(8)
    flown = survey.units.flown.buffer(-4)
    blocks = survey.units.blocks[:1].set_geometry([flown], crs=survey.units.grid.crs)
    (plan,) = with_units(survey, flown=flown, blocks=blocks).prescriptions
    assert plan.zones[plan.zones["rate"] > 0].union_all().buffer(1e-6).covers(crowns_of(survey)[0])


def test_a_clean_field_is_one_zero_rate_zone():
    survey = make_survey(8)
    clean = survey.plants.assign(p_ganoderma=0.01, unfamiliar=False)
    (plan,) = with_units(survey, table=clean).prescriptions
    assert plan.zones["rate"].tolist() == [0] and plan.saved_share == 1


def test_each_disease_has_its_own_zones():
    survey = make_survey(8)
    plants = survey.plants.assign(**{"p_leaf rust": np.where(survey.plants.index == 50, 0.9, 0.0)})
    units, diseases = replace(survey.units, table=plants), ("ganoderma", "leaf rust")
    assert [plan.name for plan in prescribe(units, diseases, TreatmentSettings())] == [
        "treatment_ganoderma",
        "treatment_leaf_rust",
    ]
    (rust,) = prescribe(units, diseases, TreatmentSettings(disease=" Leaf Rust"))
    assert rust.name == "treatment" and np.flatnonzero(zone_of(survey, rust.zones) == "treat").tolist() == [50]
    with pytest.raises(InputError, match="ganoderma, leaf rust"):
        prescribe(units, diseases, TreatmentSettings(disease="blight"))
