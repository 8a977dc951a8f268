import pytest

from survey.core.errors import InputError
from survey.core.settings import LabelSettings
from survey.models.target import Classes, choose_classes


def test_case_spaces_typos_and_ignored_labels():
    labels = [" Healthy", "HEALTHY. "] * 4 + ["brûlé", "Bru\u0302le\u0301"] * 4 + ["helthy", ""] * 2 + ["Unsure"] * 9
    classes, rare = choose_classes(labels, LabelSettings(ignore=("unsure",)), "sheet")
    assert (classes, rare) == (Classes(("healthy", "brûlé"), ("healthy",), ("brûlé",)), {"helthy": 2})


def test_a_placeholder_is_no_disease():
    assert choose_classes(["healthy", "unhealthy", "N/A", "-"] * 8, LabelSettings(), "sheet")[0].disease == (
        "unhealthy",
    )


def test_a_placeholder_can_be_given_a_meaning():
    assert choose_classes(["-", "+"] * 8, LabelSettings(healthy=("-",)), "sheet")[0].names == ("-", "+")


def test_only_listed_diseases_count():
    classes, _ = choose_classes(["ok", "rust", "weed"] * 8, LabelSettings(healthy=("OK",), disease=("Rust",)), "sheet")
    assert classes.disease_mask.tolist() == [False, True, False]


def test_ordinary_words_are_no_disease_unless_they_are_listed():
    labels = ["healthy", "OK", "unsure", "weed", "blotch"] * 8
    classes, _ = choose_classes(labels, LabelSettings(), "sheet")
    assert (classes.healthy, classes.disease) == (("healthy", "ok"), ("blotch",))
    classes, _ = choose_classes(labels, LabelSettings(disease=("ok", "weed")), "sheet")
    assert (classes.healthy, classes.disease) == (("healthy",), ("ok", "weed"))


def test_without_a_healthy_class_nothing_is_called_a_disease():
    assert not choose_classes(["corn", "oats"] * 8, LabelSettings(), "sheet")[0].is_mappable


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["healthy", "heatlhy", "rust"] * 8, r'healthy = \["healthy", "heatlhy"\]'),
        (["healthy"] * 20 + ["rust"] * 7, r"at least 8 each. The labels are healthy \(20\), rust \(7\)"),
    ],
)
def test_labels_that_cannot_be_mapped_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        choose_classes(labels, LabelSettings(), "sheet")
