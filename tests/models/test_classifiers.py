"""Each graph gives what the library that trained it gives."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, scale

from survey.core.threads import using_threads
from survey.models.estimators import classifiers
from survey.models.estimators.svm import KERNELS, preset, svm, write_decisions
from survey.models.recipes.base import learn_graph
from survey.models.validation.probability import softmax
from survey.networks.builder import Net
from survey.networks.graph import Graph

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=[2, 4], ids=["two classes", "four classes"])
def data(request):
    random = np.random.default_rng(0)
    targets = np.arange(240) % request.param
    values = random.normal(size=(240, 9)) + random.normal(size=(240, 1)) + random.normal(size=(4, 9))[targets] / 2
    values = values.astype(np.float32)
    return scale(values[:160].astype(float)).astype(np.float32), targets[:160], values[160:] / 1.5


def run(graph, rows):
    """Vetted, as a graph from a file is."""
    return Graph(graph.onnx_bytes, "file").run(rows)


def scores(classifier, data, scalers=()):
    return run(learn_graph(*data[:2], scalers, classifier), data[2])


@pytest.mark.parametrize("kernel", KERNELS)
def test_svm(data, kernel):
    machine = preset(kernel, 9).set_params(decision_function_shape="ovo").fit(*data[:2])
    net = Net(9)
    write_decisions(net, machine)
    expected = machine.decision_function(data[2]).reshape(80, -1)
    assert run(net.graph(), data[2]) == pytest.approx(expected, abs=1e-4)
    found = scores(svm(kernel), data)
    wins_every_duel = found.max(1) > 1e-3
    assert (found.argmax(1) == machine.predict(data[2]))[wins_every_duel].all() and wins_every_duel.mean() > 0.3


def test_kernel_scales_are_matlabs():
    assert [preset(kernel, 16).gamma for kernel in KERNELS[3:]] == [1 / 1**2, 1 / 4**2, 1 / 16**2]


@pytest.mark.parametrize(
    ("classifier", "estimator"),
    [
        (classifiers.lda(0.1), LinearDiscriminantAnalysis("lsqr", 0.1)),
        (classifiers.logistic(0.5), LogisticRegression(class_weight=dict.fromkeys(range(4), 0.5), max_iter=300)),
        *(
            (classifiers.perceptron(**settings), MLPClassifier(random_state=0, **settings))
            for activation in ("relu", "tanh")
            for settings in [{"hidden_layer_sizes": (20, 10), "activation": activation, "max_iter": 30}]
        ),
    ],
)
def test_probabilities(data, classifier, estimator):
    assert softmax(scores(classifier, data)) == pytest.approx(estimator.fit(*data[:2]).predict_proba(data[2]), abs=1e-4)


def test_lda_with_more_bands_than_samples(data):
    values, targets = scale(data[0][:8].astype(float)), data[1][:8]
    expected = LinearDiscriminantAnalysis("lsqr", 0.3).fit(values, targets).predict_proba(data[2])
    assert softmax(scores(classifiers.lda(0.3), (values, targets, data[2]))) == pytest.approx(expected, abs=1e-4)


def test_pls_da(data):
    responses = np.eye(data[1].max() + 1)[data[1]]
    expected = PLSRegression(3, tol=1e-14, max_iter=5000).fit(data[0], responses).predict(data[2]) - responses.mean(0)
    assert scores(classifiers.pls_da(3), data) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("classifier", "estimator"),
    [
        (classifiers.forest(15), RandomForestClassifier(15, max_depth=14, class_weight="balanced", random_state=0)),
        (classifiers.neighbours(1, "euclidean"), KNeighborsClassifier(1)),
        (classifiers.neighbours(10, "cosine"), KNeighborsClassifier(10, metric="cosine")),
        (classifiers.neighbours(10, "cubic"), KNeighborsClassifier(10, p=3)),
    ],
)
def test_shares_of_votes(data, classifier, estimator):
    scaler = MinMaxScaler().fit(data[0])
    expected = estimator.fit(scaler.transform(data[0]), data[1]).predict_proba(scaler.transform(data[2]))
    assert np.exp(scores(classifier, data, [classifiers.min_max])) - 0.01 == pytest.approx(expected, abs=1e-4)


def test_the_vote_is_the_mean_of_its_members(data):
    members = [classifiers.lda(0.1), svm("svm-medium-gaussian"), classifiers.forest(5)]
    expected = np.mean([softmax(scores(member, data)) for member in members], axis=0)
    assert np.exp(scores(classifiers.vote(members), data)) - 0.01 == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("full", [False, True])
def test_vgg(full):
    torch = pytest.importorskip("torch")
    from survey.models.estimators.vgg import build_vgg, write_layers

    network = build_vgg((5, 32, 40), 3, full)
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in network) == 13
    net, pictures = Net(5, 32, 40), np.random.default_rng(0).normal(size=(2, 5, 32, 40)).astype(np.float32)
    write_layers(net, network)
    assert run(net.graph(), pictures) == pytest.approx(network(torch.from_numpy(pictures)).detach().numpy(), abs=1e-4)


@pytest.mark.parametrize(("full", "threads"), [(True, 2), (False, 1)])
def test_training_a_vgg_keeps_to_workers_and_leaves_torch_as_it_was(full, threads, monkeypatch):
    torch = pytest.importorskip("torch")
    from survey.models.estimators import vgg

    during, before, seed_state = [], torch.get_num_threads(), torch.get_rng_state()
    monkeypatch.setattr(vgg, "write_layers", lambda *_: during.append(torch.get_num_threads()))
    pictures = np.random.default_rng(0).uniform(size=(6, 3, 32, 32)).astype(np.float32)
    torch.set_num_threads(3)
    with using_threads(2):
        vgg.train_vgg(pictures, np.arange(6) % 2, np.arange(6) < 2, full=full, epochs=1, seed=0)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (during, after) == ([threads], 3)
    assert torch.equal(torch.get_rng_state(), seed_state)
