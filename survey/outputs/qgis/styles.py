"""QGIS styles of the vector layers, as the XML that goes alike into a .qml file, the GeoPackage and the project."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from survey.core.notes import reworded
from survey.features.indices import INDEX_NAMES
from survey.field.condition import NORMAL
from survey.field.identity.change import BETTER, GONE, NEW, NOT_FLOWN, SAME, WORSE
from survey.field.scores import Score
from survey.outputs import legends
from survey.outputs.legends import CHANGE_COLOURS, CONDITION_COLOURS, INK_COLOUR, SCORE_COLOURS, UNFAMILIAR_COLOUR
from survey.outputs.qgis.elements import QGIS_VERSION, element, options, rgba
from survey.outputs.qgis.symbols import WHITE, Rule, bold_outline, centre_marker, marker, renderer, thin_outline, tinted

Style = list[Element]
# By name. The first is the one in use.
Styles = dict[str, Style]
DEFAULT = "default"
# The names of the plants' styles.
DISEASE, CONDITION, CHANGE, OUTLINES, TYPING = "Disease", "Condition", "Change", "Outlines", "Type any label"

_ALIASES = {
    "plant_id": "Plant",
    "label": "Label (what you found)",
    "confirmed": "Confirmed by a label",
    "model_probability": "Probability by the model alone",
    "model_severity": "Severity by the model alone",
    "severity_low": "Severity, lower 90 % limit",
    "severity_high": "Severity, upper 90 % limit",
    "class": "Most likely class",
    "unfamiliar": "Unlike anything in training",
    "condition": "What it looks like",
    "anomaly": "Anomaly (not a diagnosis)",
    "anomaly_reason": "Why it is unusual",
    "scout_reason": "Why it is on the walking list",
    "lon": "Longitude",
    "lat": "Latitude",
    "change": "Change since the last flight",
    "frond_id": "Frond",
    "gap_id": "Gap",
    "azimuth_deg": "Azimuth (° from north)",
    "detection_score": "How surely it is a plant, 0 to 1",
    "in_view": "Share that was flown",
    "yellowed": "Yellowed share of the foliage",
    "flagged": "Flagged plants",
    "unusual": "Unusual plants",
    "small": "Small plants",
    "yellow": "Yellow plants",
    "dead": "Dead plants",
    "flown_ha": "Area flown (ha)",
    "plants_per_ha": "Plants per hectare",
    "fid": "Record",
    "place": "Place in its row",
    "incidence_low": "Incidence, lower 95 % limit",
    "incidence_high": "Incidence, upper 95 % limit",
}
_UNITS = {"m": "(m)", "m2": "(m²)", "ha": "(ha)", "deg": "(°)"}
_IS_UNFAMILIAR = 'coalesce("unfamiliar", false)'
_CHANGE_NAMES = {WORSE: "Worse than on the last flight", BETTER: "Better", NEW: "New"}


def qml(style: Style) -> str:
    return tostring(element("qgis", *style, version=QGIS_VERSION, labelsEnabled=1), encoding="unicode")


def in_unit(style: Style, unit: str) -> Style:
    """With its legend, column names and title speaking of plots or cells."""
    for node in (node for part in style for node in part.iter()):
        if attribute := {"rule": "label", "alias": "name"}.get(node.tag):
            node.set(attribute, reworded(node.attrib[attribute], unit))
        elif node.tag == "previewExpression" and node.text == '"plant_id"':
            node.text = f'"{unit}_id"'
    return style


def plant_styles(columns: Sequence[str], score: Score, labels: Sequence[str]) -> Styles:
    """One for each question. None of them paints over a crown."""
    on_the_list = Rule("On the walking list", '"scout_reason" IS NOT NULL', centre_marker("circle", INK_COLOUR, 1.6))
    confirmed = Rule("Confirmed case", '"confirmed"', centre_marker("star", legends.CONFIRMED_COLOUR, 4.5))
    rules = {
        DISEASE: [*_score_rules(score), on_the_list],
        CONDITION: _cover_rules() if "canopy_cover" in columns else _condition_rules(),
    }
    if "change" in columns:
        rules[CHANGE] = _change_rules()
    rules[OUTLINES] = [Rule("Plant", "", thin_outline(WHITE))]
    form, drop_down = _form(columns, "plant_id", editable="label"), _drop_down("label", labels)
    if "plot_id" in columns:
        form.append(_names("plot_id", 8))
    styles = {name: [renderer([*own, confirmed]), *form, drop_down] for name, own in rules.items()}
    # A drop-down of QGIS takes no other word, and a field has only one widget.
    text_box = _widget("label", "TextEdit", options({}))
    return styles | {TYPING: [renderer([*rules[DISEASE], confirmed]), *form, text_box]}


def frond_styles(columns: Sequence[str], score: Score) -> Styles:
    _, middle, high = score.breaks
    rules = [Rule("Frond", "", thin_outline(WHITE))]
    if score.column in columns:
        value, colours, names = f'"{score.column}"', SCORE_COLOURS[score], score.class_names
        for rank, condition in ((3, f"{value} >= {high:g}"), (2, f"{value} >= {middle:g} AND {value} < {high:g}")):
            rules.append(Rule(f"{score.title}: {names[rank]}", condition, thin_outline(colours[rank], 0.3, 255)))
    return {DEFAULT: [renderer(rules), *_form(columns, "plant_id")]}


def gap_styles(columns: Iterable[str]) -> Styles:
    cross = marker("cross_fill", legends.GAP_COLOUR, 2.8)
    return {DEFAULT: [renderer([Rule("Missing plant", "", cross)]), *_form(columns, "gap_id")]}


def gone_styles(columns: Iterable[str]) -> Styles:
    rules = [
        Rule("Gone since the last flight", _is("change", GONE), marker("triangle", CHANGE_COLOURS[GONE], 3.0, WHITE)),
        Rule("Not flown this time", _is("change", NOT_FLOWN), marker("circle", "#bbbbbb", 1.2)),
    ]
    return {DEFAULT: [renderer(rules), *_form(columns, "plant_id")]}


def block_styles(columns: Iterable[str]) -> Styles:
    return {
        DEFAULT: [
            renderer([Rule("Block", "", bold_outline(WHITE, 0.4))]),
            _names("block", 10),
            *_form(columns, "block"),
        ]
    }


def treatment_styles(columns: Iterable[str]) -> Styles:
    treat = tinted(legends.TREAT_COLOUR, 60, bold_outline(legends.TREAT_COLOUR, 0.6, WHITE))
    visit = tinted(UNFAMILIAR_COLOUR, 40, bold_outline(UNFAMILIAR_COLOUR, 0.5))
    rules = [
        Rule("Treat", _is("zone", "treat"), treat),
        Rule("Visit first (zero rate)", _is("zone", "visit"), visit),
        Rule("Zero rate", _is("zone", "none"), tinted(WHITE, 40, thin_outline(WHITE))),
    ]
    return {DEFAULT: [renderer(rules), *_form(columns, "zone")]}


def readable_name(column: str) -> str:
    if column in _ALIASES:
        return _ALIASES[column]
    if column.startswith("p_"):
        return f"Probability of {column[2:]}"
    *words, last = column.split("_")
    text = " ".join(word.upper() if word in INDEX_NAMES else word for word in [*words, _UNITS.get(last, last)])
    return text[:1].upper() + text[1:]


def _form(columns: Iterable[str], title_column: str, editable: str = "") -> Style:
    """Readable names. Only `editable` can be typed into, so that a slip doesn't change a result."""
    names = ["fid", *(name for name in columns if name != "geometry")]
    aliases = [element("alias", field=name, name=readable_name(name)) for name in names]
    switches = [element("field", name=name, editable=int(name == editable)) for name in names]
    title = element("previewExpression", f'"{title_column}"')
    return [element("aliases", *aliases), element("editable", *switches), title]


def _names(column: str, size_pt: int) -> Element:
    """Written on the map."""
    halo = element("text-buffer", bufferDraw=1, bufferSize=0.9, bufferColor=rgba(WHITE), bufferNoFill=0)
    font = {"fontSize": size_pt, "fontWeight": 75, "textColor": rgba(INK_COLOUR)}
    text = element("text-style", halo, fieldName=column, isExpression=0, **font)
    settings = element("settings", text, element("placement", placement=0), element("rendering", drawLabels=1))
    return element("labeling", settings, type="simple")


def _drop_down(column: str, choices: Sequence[str]) -> Element:
    """The empty choice comes first, since QGIS gives the first to a plant that is drawn."""
    entries = [options({"(no label)": ""}), *(options({choice: choice}) for choice in choices)]
    return _widget(
        column, "ValueMap", element("Option", element("Option", *entries, name="map", type="List"), type="Map")
    )


def _widget(column: str, kind: str, config: Element) -> Element:
    widget = element("editWidget", element("config", config), type=kind)
    return element("fieldConfiguration", element("field", widget, name=column))


def _is(column: str, word: str) -> str:
    return f"\"{column}\" = '{word}'"


def _score_rules(score: Score) -> list[Rule]:
    """A rule for each class, the highest first."""
    low, middle, high = score.breaks
    fine, mild, suspect, worst = SCORE_COLOURS[score]
    value = f'"{score.column}"'
    is_judged = f" AND NOT {_IS_UNFAMILIAR}" if score.is_from_model else ""
    classes = [
        (f"{value} >= {high:g}", bold_outline(worst, 0.8, WHITE)),
        (f"{value} >= {middle:g} AND {value} < {high:g}", bold_outline(suspect)),
        (f"{value} >= {low:g} AND {value} < {middle:g}", thin_outline(mild, 0.45, 255)),
        (f"{value} < {low:g}", thin_outline(fine)),
    ]
    rules = [
        Rule(f"{score.title}: {name}", condition + is_judged, symbol)
        for name, (condition, symbol) in zip(reversed(score.class_names), classes, strict=True)
    ]
    if score.is_from_model:
        dashed = bold_outline(UNFAMILIAR_COLOUR, 0.6, style="dash")
        rules.append(Rule("Unfamiliar to the model: visit", _IS_UNFAMILIAR, dashed))
    return rules


def _condition_rules() -> list[Rule]:
    rules = []
    for rank, (condition, colour) in enumerate(CONDITION_COLOURS.items()):
        symbol = bold_outline(colour) if rank else bold_outline(colour, 0.8, WHITE)
        rules.append(Rule(condition.capitalize(), _is("condition", condition), symbol))
    return [*rules, Rule("Normal", _is("condition", NORMAL), thin_outline(WHITE))]


def _cover_rules() -> list[Rule]:
    """Plots and cells have no `condition`, and their canopy tells it best."""
    bare, thin, _ = CONDITION_COLOURS.values()
    cover = '"canopy_cover"'
    return [
        Rule("Canopy cover under 40 %", f"{cover} < 0.4", bold_outline(bare, 0.6, WHITE)),
        Rule("Canopy cover 40 to 70 %", f"{cover} >= 0.4 AND {cover} < 0.7", thin_outline(thin, 0.45, 255)),
        Rule("Canopy cover 70 % or more", f"{cover} >= 0.7", thin_outline(WHITE)),
    ]


def _change_rules() -> list[Rule]:
    rules = []
    for change, name in _CHANGE_NAMES.items():
        casing = WHITE if change == WORSE else INK_COLOUR
        rules.append(Rule(name, _is("change", change), bold_outline(CHANGE_COLOURS[change], casing=casing)))
    return [*rules, Rule("The same", _is("change", SAME), thin_outline(WHITE))]
