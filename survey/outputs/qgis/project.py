"""project.qgz: a QGIS project that finds its layers beside it, wherever the folder is moved."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from survey.core.grid import Grid
from survey.field.survey import Survey
from survey.outputs.paper import Bounds
from survey.outputs.qgis.elements import QGIS_VERSION, element, limits, spatial_reference
from survey.outputs.qgis.layout import print_layout
from survey.outputs.qgis.map_layer import MapLayer
from survey.outputs.qgis.themes import theme_element, themes


def write_project(path: Path, survey: Survey, layers: Sequence[MapLayer]) -> None:
    """`layers` run from top to bottom."""
    grid, questions = survey.units.grid, themes(survey)
    crs, view = spatial_reference(grid.crs), limits(_view_bounds(grid))
    extent = element("extent", *(element(name, str(value)) for name, value in view.items()))
    project = element(
        "qgis",
        element("title", survey.name),
        element("projectCrs", crs),
        element("layer-tree-group", *(_tree_element(layer, questions[0].shows(layer)) for layer in layers)),
        element("mapcanvas", extent, element("destinationsrs", crs), name="theMapCanvas"),
        element("projectlayers", *(_layer_element(layer, crs) for layer in layers)),
        element(
            "properties",
            element("SpatialRefSys", element("ProjectionsEnabled", "1", type="int")),
            element("Paths", element("Absolute", "false", type="bool")),
            # Measuring then gives ground metres in Web Mercator and degrees too.
            element("Measure", element("Ellipsoid", "EPSG:7030", type="QString")),
        ),
        element("visibility-presets", *(theme_element(theme, layers) for theme in questions)),
        element("Layouts", print_layout(survey, layers)),
        element("ProjectViewSettings", element("DefaultViewExtent", crs, **view)),
        version=QGIS_VERSION,
        projectname=survey.name,
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("project.qgs"), tostring(project, encoding="utf-8"), zipfile.ZIP_DEFLATED)


def _tree_element(layer: MapLayer, is_shown: bool) -> Element:
    checked = "Qt::Checked" if is_shown else "Qt::Unchecked"
    expanded = int(is_shown and not layer.is_picture)
    return element("layer-tree-layer", id=layer.key, name=layer.title, checked=checked, expanded=expanded)


def _layer_element(layer: MapLayer, crs: Element) -> Element:
    kind = {"type": "vector", "geometry": layer.geometry, "labelsEnabled": 1} if layer.geometry else {"type": "raster"}
    scales = {
        "hasScaleBasedVisibilityFlag": int(layer.coarsest_scale is not None or layer.finest_scale is not None),
        "minScale": layer.coarsest_scale or 0,
        "maxScale": layer.finest_scale or 0,
    }
    named = [element("map-layer-style", name=layer.style_name)]
    for name, style in list(layer.styles.items())[1:]:
        named.append(
            element(
                "map-layer-style", element("qgis", *style, version=QGIS_VERSION, labelsEnabled=1, **scales), name=name
            )
        )
    return element(
        "maplayer",
        element("id", layer.key),
        element("datasource", f"./{layer.source}"),
        element("layername", layer.title),
        element("srs", crs),
        element("provider", "ogr" if layer.geometry else "gdal"),
        element("map-layer-style-manager", *named, current=layer.style_name),
        *layer.style,
        **scales,
        **kind,
    )


def _view_bounds(grid: Grid) -> Bounds:
    margin = max(grid.height, grid.width) * 0.02
    rows, cols = [-margin, grid.height + margin], [-margin, grid.width + margin]
    x, y = grid.to_world(rows + rows, cols + cols[::-1])
    return float(x.min()), float(y.min()), float(x.max()), float(y.max())
