"""The scripts that make the shipped detectors still run."""

import cv2
import numpy as np
import pytest
from scipy.special import expit

torch = pytest.importorskip("torch")

from survey.networks.archive import read_container  # noqa: E402
from survey.plants.detection.detector import SHIPPED, shipped_detector  # noqa: E402
from survey.plants.detection.network_layout import Output  # noqa: E402
from survey.plants.teaching.torch_network import Network  # noqa: E402
from training import eight_bit, real, train  # noqa: E402
from training.held_out import held_out_mask  # noqa: E402
from training.pack import PIXELS_M, packed_flight  # noqa: E402
from training.scenes import SHARES, Scenes  # noqa: E402


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """Over a pack in which every flight is the same mottled ground with four marks, in three tiles."""
    random = np.random.default_rng(0)
    colour = cv2.resize(random.normal(140, 14, (150, 150, 3)), (600, 600)).astype(np.uint8)
    masks = np.full((600, 600), 2, np.uint8)
    for col, reach in ((100, 22), (200, 40)):
        cv2.rectangle(masks, (col - reach, 100 - reach), (col + reach, 100 + reach), 0, 2)
    flight = {
        "colour": cv2.imencode(".png", colour)[1],
        "masks": cv2.imencode(".png", masks)[1],
        "plants": np.float32([(row, col, 20) for row in (100, 200) for col in (100, 200)]),
    }
    np.savez(tmp_path / "pack.npz", **{f"{name}.{part}": flight[part] for name in PIXELS_M for part in flight})
    whole = (0, 0, 600, 600)
    monkeypatch.setattr(real, "FOREST", whole)
    monkeypatch.setattr(real, "INLAND_COLS", 600)
    monkeypatch.setattr(real, "PALMLESS", [whole] * len(real.PALMLESS))
    monkeypatch.setattr("training.scenes.VILLAGE", whole)
    monkeypatch.setattr("training.painter.SPRITES", 3)
    monkeypatch.setattr("training.sunlit.SOLIDS", 2)
    monkeypatch.setattr(train, "POOL", 2)
    return Scenes(real.RealFlights(tmp_path / "pack.npz"), seed=0)


def test_every_scene_can_be_drawn_and_a_trained_network_is_saved_as_it_is(scenes, tmp_path):
    for kind in SHARES:
        assert all(np.isfinite(part).all() for part in getattr(scenes, kind)().example()), kind
    [network] = train.train("rows", scenes, steps=3, start=None, pace=1)
    train.save(network, tmp_path / "rows.detector")
    picture = torch.randn(1, 5, 32, 32)
    saved = read_container(tmp_path / "rows.detector", "detector").graphs["centres"]
    np.testing.assert_allclose(saved.run(picture.numpy()), network(picture).detach(), atol=1e-4)


def test_training_can_go_on_from_a_shipped_detector():
    network, _ = train.first_network("palms", SHIPPED / "palms.detector")
    picture = torch.randn(1, 5, 32, 32)
    np.testing.assert_allclose(
        shipped_detector("palm").graph.run(picture.numpy()), network(picture).detach(), atol=1e-3
    )


def disagreement(graph, other, pictures):
    """The mean difference of the two graphs' probabilities of a plant, where the first sees one."""
    first, second = (expit(each.run(pictures.numpy())[:, Output.PLANT]) for each in (graph, other))
    return np.abs(first - second)[first > 0.2].mean()


def test_eight_bit_copies_answer_as_their_networks_do(scenes, monkeypatch):
    monkeypatch.setattr(eight_bit, "PICTURES", 6)
    pictures = eight_bit.training_pictures(scenes, "palms")
    for crop, most in (("palm", 0.03), ("tree", 0.05)):
        detector = shipped_detector(crop)
        made_again = eight_bit.eight_bit(Network.from_graph(detector.graph), pictures)
        assert disagreement(detector.graph, detector.eight_bit, pictures) < most
        assert disagreement(detector.graph, made_again, pictures) < most - 0.01


def test_the_pack_holds_nothing_of_the_ground_that_is_kept_for_scoring(real_data):
    packed = packed_flight(real_data, "savanna")
    valid = cv2.imdecode(packed["savanna.masks"], cv2.IMREAD_GRAYSCALE) > 0
    held_out = held_out_mask("savanna", valid.shape)
    assert held_out.mean() > 0.3 and valid.mean() > 0.3
    assert not valid[held_out].any()
    assert not held_out[*packed["savanna.plants"][:, :2].astype(int).T].any()
