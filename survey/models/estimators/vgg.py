"""VGG-16 in torch, at its published width or an eighth of it, and its export to ONNX."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from survey.core.threads import thread_count
from survey.models.estimators.classifiers import balancing_weights
from survey.networks.builder import Net
from survey.networks.graph import Graph
from survey.networks.torch_threads import torch_threads

STAGES = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
DENSE_WIDTH = 128
BATCH_SIZE = 8
STOP_PATIENCE, RATE_PATIENCE, MIN_EPOCHS = 10, 7, 25
_NARROWING = 8


def build_vgg(shape: tuple[int, ...], class_count: int, full: bool) -> nn.Sequential:
    """For pictures of (bands, rows, cols)."""
    channels, rows, cols = shape
    layers: list[nn.Module] = []
    for stage in STAGES:
        for width in stage if full else [width // _NARROWING for width in stage]:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
        rows, cols = rows // 2, cols // 2
    layers += [nn.Flatten(), nn.Linear(channels * rows * cols, DENSE_WIDTH), nn.ReLU()]
    layers += [nn.Linear(DENSE_WIDTH, DENSE_WIDTH), nn.ReLU(), nn.Linear(DENSE_WIDTH, class_count)]
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
            if isinstance(layer, nn.Conv2d) and not full:
                # Starting near the identity lets thirteen layers learn from a few dozen pictures.
                with torch.no_grad():
                    layer.weight *= 0.3
                    outputs = torch.arange(layer.out_channels)
                    signs = 1 - 2 * (outputs // layer.in_channels % 2) if layer is layers[0] else 1
                    layer.weight[outputs, outputs % layer.in_channels, 1, 1] += 0.8 * signs
    return nn.Sequential(*layers)


def write_layers(net: Net, network: nn.Sequential) -> None:
    for layer in network:
        weights = [parameter.detach().cpu().numpy() for parameter in layer.parameters()]
        if isinstance(layer, nn.Conv2d):
            net.then("Conv", *weights, pads=[1] * 4)
        elif isinstance(layer, nn.Linear):
            net.then("Gemm", *weights, transB=1)
        elif isinstance(layer, nn.MaxPool2d):
            net.then("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        else:
            net.then("Flatten" if isinstance(layer, nn.Flatten) else "Relu")


def train_vgg(
    pictures: np.ndarray, targets: np.ndarray, aside: np.ndarray, full: bool, epochs: int, seed: int
) -> tuple[Graph, dict[str, Any]]:
    """The network at its best on the pictures set `aside`, and its "loss" and "accuracy" by epoch.

    pictures: (n, bands + 1, rows, cols), with the mask last.
    """
    # The narrow network's steps are so short that threads would spend them waiting for each other.
    with torch_threads(thread_count() if full else 1):
        return _train(pictures, targets, aside, full, epochs, seed)


def _train(
    pictures: np.ndarray, targets: np.ndarray, aside: np.ndarray, full: bool, epochs: int, seed: int
) -> tuple[Graph, dict[str, Any]]:
    net = Net(*pictures.shape[1:])
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    inputs = torch.from_numpy(_whiten(net, pictures, ~aside))
    answers, weights = torch.from_numpy(targets), torch.from_numpy(balancing_weights(targets)).float()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = build_vgg(inputs.shape[1:], int(targets.max()) + 1, full).to(device)
    optimiser = torch.optim.Adadelta(network.parameters(), lr=0.01 if full else 0.1, rho=0.95, foreach=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.1, patience=RATE_PATIENCE - 1)
    random = np.random.default_rng(seed)

    def one_pass(samples: np.ndarray, learn: bool) -> tuple[float, float]:
        loss_sum = right = 0.0
        for batch in torch.from_numpy(samples).split(BATCH_SIZE):
            flips = [axis for axis in (2, 3) if learn and random.random() < 0.5]
            with torch.set_grad_enabled(learn):
                scores = network(inputs[batch].flip(flips).to(device)).cpu()
                loss = nn.functional.cross_entropy(scores, answers[batch], reduction="none", label_smoothing=0.05)
                loss = loss @ weights[batch]
            if learn:
                optimiser.zero_grad()
                (loss / len(batch)).backward()
                optimiser.step()
            loss_sum, right = loss_sum + loss.item(), right + (scores.argmax(1) == answers[batch]).sum().item()
        return loss_sum / len(samples), right / len(samples)

    history: dict[str, Any] = {name: {"training": [], "validation": []} for name in ("loss", "accuracy")}
    best = network.state_dict()
    for epoch in range(epochs):
        parts = {"training": random.permutation(np.flatnonzero(~aside)), "validation": np.flatnonzero(aside)}
        for part, samples in parts.items():
            loss, accuracy = one_pass(samples, learn=part == "training")
            history["loss"][part].append(loss)
            history["accuracy"][part].append(accuracy)
        schedule.step(loss)
        since_best = epoch - int(np.argmin(history["loss"]["validation"]))
        if since_best == 0:
            best = copy.deepcopy(network.state_dict())
        if since_best >= STOP_PATIENCE and epoch + 1 >= MIN_EPOCHS:
            break
    network.load_state_dict(best)
    write_layers(net, network)
    return net.graph(), history


def _whiten(net: Net, pictures: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Bands made uncorrelated over the training objects' pixels, and zero off the object. `net` gets the same steps."""
    bands, masks = pictures[:, :-1], pictures[:, -1:]
    pixels = np.moveaxis(bands[training, :, ::2, ::2], 1, -1)[masks[training, 0, ::2, ::2] > 0]
    centre, covariance = pixels.mean(0, dtype=float), np.atleast_2d(np.cov(pixels, rowvar=False))
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances + 1e-4 * variances.max() + 1e-12) @ axes.T
    mask = net.add("Slice", "rows", [bands.shape[1]], [pictures.shape[1]], [1])
    net.add("Slice", "rows", [0], [bands.shape[1]], [1])
    net.then("Sub", centre[:, None, None])
    net.then("Conv", whitening[:, :, None, None])
    net.then("Mul", mask)
    centred = bands - centre.astype(np.float32)[:, None, None]
    return np.einsum("ab,nbrc->narc", whitening.astype(np.float32), centred) * masks
