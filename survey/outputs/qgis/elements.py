"""The XML that QGIS files are made of."""

from xml.etree.ElementTree import Element

import pyproj

from survey.outputs.escaping import xml_safe
from survey.outputs.legends import rgb
from survey.outputs.paper import Bounds

QGIS_VERSION = "3.22.0"


def element(tag: str, /, *content: Element | str, **attributes: object) -> Element:
    node = Element(tag, {name: xml_safe(str(value)) for name, value in attributes.items()})
    node.extend(part for part in content if not isinstance(part, str))
    node.text = "".join(xml_safe(part) for part in content if isinstance(part, str))
    return node


def options(values: dict[str, object]) -> Element:
    nodes = (element("Option", name=name, type="QString", value=value) for name, value in values.items())
    return element("Option", *nodes, type="Map")


def spatial_reference(definition: str) -> Element:
    crs = pyproj.CRS.from_user_input(definition)
    code = crs.to_json_dict().get("id")
    authid = f"{code['authority']}:{code['code']}" if code else ""
    return element("spatialrefsys", element("wkt", crs.to_wkt()), element("authid", authid))


def limits(bounds: Bounds) -> dict[str, float]:
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), bounds, strict=True))


def rgba(colour: str, alpha: int = 255) -> str:
    return ",".join(map(str, (*rgb(colour), alpha)))
