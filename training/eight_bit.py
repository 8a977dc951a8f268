"""Add to a shipped detector a copy that computes in 8-bit whole numbers, which is about 2.5 times quicker.

Each layer's range comes from what it shows on training pictures.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from survey.networks.builder import Net
from survey.networks.graph import Graph
from survey.plants.detection.detector import read_shipped
from survey.plants.detection.network_layout import INPUT_CHANNELS
from survey.plants.teaching.torch_network import Network, Sum, add_node
from training.camera import photographed
from training.real import RealFlights
from training.scenes import NETWORKS, Scenes

PICTURES, SIDE = 160, 128
# A few values may be clipped, so that the rest get finer steps.
KEPT_SHARE = 0.99999
# With 8 bits, sums of two products overflow on processors without VNNI, and their answers would differ.
LARGEST_WEIGHT = 63
LARGEST_BIAS = 2**30
DAMPING = 0.01
# onnxruntime's quick convolution takes channels in fours.
PADDED_CHANNELS = 8
# It also keeps a pointer for each pixel under each filter. So a first filter wider than this is given its pixels in
# squares of two by two, as channels.
WIDEST_PLAIN_FILTER = 4


@dataclass(frozen=True, eq=False)
class Rounded:
    """A value of the new graph. The true value is (stored - zero) * step. `shown` is that on the training pictures."""

    name: str
    step: float
    zero: int
    shown: torch.Tensor

    @staticmethod
    def spanning(values: torch.Tensor) -> "Rounded":
        low, high = np.quantile(values.numpy(), [1 - KEPT_SHARE, KEPT_SHARE]).tolist()
        step = (high - min(low, 0)) / 255
        return Rounded("", step, round(-min(low, 0) / step), values)

    def holding(self, name: str, values: torch.Tensor) -> "Rounded":
        shown = (values / self.step).round_().clamp_(-self.zero, 255 - self.zero).mul_(self.step)
        return replace(self, name=name, shown=shown)

    def inputs(self, net: Net) -> tuple[str, float, str]:
        return self.name, self.step, net.constant(self.zero, np.uint8)


@torch.no_grad()
def eight_bit(network: Network, pictures: torch.Tensor) -> Graph:
    """`network` comes from `Network.from_graph`, and ends in a convolution, whose answers stay floats."""
    exact = network.all_values(pictures)
    net = Net(INPUT_CHANNELS, "height", "width")
    values = [_rounded_input(net, exact[0], network.layers[0])]
    *hidden, head = network.layers
    for number, (layer, sources) in enumerate(zip(hidden, network.sources, strict=False), start=1):
        given = [values[source] for source in sources]
        # A ReLU costs nothing: the layer before it stores no value below zero.
        stored = exact[number + isinstance(network.layers[number], nn.ReLU)]
        if isinstance(layer, nn.Conv2d):
            values.append(_convolution(net, layer, given[0], exact[number], Rounded.spanning(stored)))
        elif isinstance(layer, Sum):
            total = net.add("Add", *(net.add("DequantizeLinear", *each.inputs(net)) for each in given))
            values.append(_rounded(net, total, given[0].shown + given[1].shown, Rounded.spanning(stored)))
        elif isinstance(layer, nn.ReLU):
            values.append(given[0])
        else:
            values.append(replace(given[0], name=add_node(net, layer, [given[0].name]), shown=layer(given[0].shown)))
    last = values[network.sources[-1][0]]
    head.bias += _channel_means(exact[-1] - head(last.shown))
    add_node(net, head, [net.add("DequantizeLinear", *last.inputs(net))])
    return net.graph()


def _rounded(net: Net, name: str, values: torch.Tensor, wanted: Rounded) -> Rounded:
    return wanted.holding(net.add("QuantizeLinear", name, *wanted.inputs(net)[1:]), values)


def _rounded_input(net: Net, pictures: torch.Tensor, first: nn.Conv2d) -> Rounded:
    if _takes_squares(first):
        return _rounded(net, net.then("SpaceToDepth", blocksize=2), pictures, Rounded.spanning(pictures))
    value = _rounded(net, net.head, pictures, Rounded.spanning(pictures))
    added = [0, 0, 0, 0, 0, PADDED_CHANNELS - INPUT_CHANNELS, 0, 0]
    return replace(value, name=net.then("Pad", added, net.constant(value.zero, np.uint8)))


def _convolution(net: Net, layer: nn.Conv2d, given: Rounded, exact: torch.Tensor, wanted: Rounded) -> Rounded:
    weight = layer.weight.numpy().astype(float)
    steps = np.abs(weight).max(axis=(1, 2, 3)) / LARGEST_WEIGHT
    # A channel that training has silenced has next to no weights, and its bias must still fit.
    steps = np.maximum(steps, (np.abs(layer.bias.numpy()) + 1) / given.step / LARGEST_BIAS)
    whole_weight = _whole_weights(weight / steps[:, None, None, None], _input_products(layer, given.shown))
    rounded_weight = torch.from_numpy(whole_weight * steps[:, None, None, None]).float()
    sums = functional.conv2d(given.shown, rounded_weight, None, layer.stride, layer.padding)
    # The bias makes up for what all the rounding so far has done to the mean.
    bias = _channel_means(exact - sums)
    strides, pads = layer.stride, layer.padding * 2
    if _takes_squares(layer):
        strides, (whole_weight, pads) = (1, 1), _by_squares(whole_weight)
    elif layer.in_channels == INPUT_CHANNELS:
        whole_weight = np.pad(whole_weight, [(0, 0), (0, PADDED_CHANNELS - INPUT_CHANNELS), (0, 0), (0, 0)])
    weights = net.constant(whole_weight, np.int8), steps, net.constant(np.zeros(len(steps)), np.int8)
    whole_bias = net.constant(np.rint(bias.numpy() / steps / given.step), np.int32)
    inputs = *given.inputs(net), *weights, *wanted.inputs(net)[1:], whole_bias
    name = net.add("QLinearConv", *inputs, strides=strides, pads=pads)
    return wanted.holding(name, sums + bias[:, None, None])


def _takes_squares(layer: nn.Conv2d) -> bool:
    return layer.in_channels == INPUT_CHANNELS and layer.kernel_size[0] > WIDEST_PLAIN_FILTER


def _by_squares(weight: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """Filters of 7 by 7 with a stride of 2, as the same filters on squares, and the padding that they need."""
    even = np.pad(weight, [(0, 0), (0, 0), (1, 0), (1, 0)]).reshape(len(weight), INPUT_CHANNELS, 4, 2, 4, 2)
    return even.transpose(0, 3, 5, 1, 2, 4).reshape(len(weight), 4 * INPUT_CHANNELS, 4, 4), (2, 2, 1, 1)


def _channel_means(values: torch.Tensor) -> torch.Tensor:
    return values.mean(dim=(0, 2, 3))


def _input_products(layer: nn.Conv2d, given: torch.Tensor) -> np.ndarray:
    """How the values that a filter's weights multiply go together."""
    products = 0
    for picture in given:
        patches = functional.unfold(picture, layer.kernel_size, padding=layer.padding, stride=layer.stride)[:, ::3]
        products += patches @ patches.T
    return products.double().numpy()


def _whole_weights(weight: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Rounds one weight of each filter at a time, and lets those still to come make up for its error."""
    steadied = products + DAMPING * products.diagonal().mean() * np.eye(len(products))
    amends = np.linalg.cholesky(np.linalg.inv(steadied))
    left = weight.reshape(len(weight), -1).T.copy()
    for place, exact in enumerate(left):
        error = exact - np.rint(exact).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        left[place:] -= np.outer(amends[place:, place] / amends[place, place], error)
    return np.rint(left).T.reshape(weight.shape)


def training_pictures(scenes: Scenes, name: str) -> torch.Tensor:
    views = [photographed(scenes.draw(name), scenes.random, SIDE).example()[0] for _ in range(PICTURES)]
    return torch.from_numpy(np.stack(views)).float()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("detector", type=Path, help="the .detector that `training.train` wrote; it is rewritten")
    parser.add_argument("--pack", type=Path, required=True, help="the file that `training.pack` wrote")
    options = parser.parse_args()
    detector = read_shipped(options.detector)
    views = training_pictures(Scenes(RealFlights(options.pack), 0), options.name)
    replace(detector, eight_bit=eight_bit(Network.from_graph(detector.graph), views)).save(options.detector)
