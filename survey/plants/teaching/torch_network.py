"""A centre-finding network in torch: its layers, its loss, and the way to and from ONNX."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from survey.networks.builder import Net
from survey.networks.graph import Graph, onnx_messages
from survey.plants.detection.network_layout import INPUT_CHANNELS, Output

_LONGEST_GRADIENT = 3.0


class Sum(nn.Module):
    def forward(self, one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        return one + other


class NormalisedConv(nn.Module):
    """Batch normalisation serves training from nothing, and is folded into the convolution on export."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.norm(self.convolution(values))


class Network(nn.Module):
    """Layers in the order in which they run. Value 0 is the picture, and value n is what the nth layer gives."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        self.sources: list[tuple[int, ...]] = []

    def add(self, layer: nn.Module, *sources: int) -> int:
        """Append a layer that takes these values, and return the number of its own."""
        self.layers.append(layer)
        self.sources.append(sources)
        return len(self.layers)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.all_values(pictures)[-1]

    def all_values(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        values = [pictures.contiguous(memory_format=torch.channels_last)]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            values.append(layer(*(values[source] for source in sources)))
        return values

    def to_graph(self) -> Graph:
        self.eval()
        net = Net(INPUT_CHANNELS, "height", "width")
        names = [net.head]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            names.append(add_node(net, layer, [names[source] for source in sources]))
        return net.graph()

    @staticmethod
    def from_graph(graph: Graph) -> Network:
        """The network of a graph that `to_graph` wrote."""
        stored = onnx_messages().ModelProto.FromString(graph.onnx_bytes).graph
        tensors = {
            tensor.name: np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims) for tensor in stored.initializer
        }
        network, numbers = Network(), {stored.input[0].name: 0}
        for node in stored.node:
            sources = [numbers[name] for name in node.input if name in numbers]
            numbers[node.output[0]] = network.add(_layer_of(node, tensors), *sources)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def halving_pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, 1)


def doubling() -> nn.Module:
    return nn.Upsample(scale_factor=2.0)


def add_node(net: Net, layer: nn.Module, inputs: list[str]) -> str:
    if isinstance(layer, NormalisedConv):
        layer = nn.utils.fuse_conv_bn_eval(layer.convolution, layer.norm)
    if isinstance(layer, nn.Conv2d):
        weights = (tensor.cpu().numpy() for tensor in layer.state_dict().values())
        return net.add("Conv", *inputs, *weights, strides=layer.stride, pads=layer.padding * 2)
    if isinstance(layer, nn.MaxPool2d):
        return net.add("MaxPool", *inputs, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    if isinstance(layer, nn.Upsample):
        scales = [1.0, 1.0, 2.0, 2.0]
        return net.add("Resize", *inputs, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return net.add({Sum: "Add", nn.ReLU: "Relu"}[type(layer)], *inputs)


def _layer_of(node: Any, tensors: dict[str, np.ndarray]) -> nn.Module:
    if node.op_type != "Conv":
        return {"MaxPool": halving_pool, "Resize": doubling, "Add": Sum, "Relu": nn.ReLU}[node.op_type]()
    weight, bias = (torch.tensor(tensors[name]) for name in node.input[1:])
    firsts = {attribute.name: attribute.ints[0] for attribute in node.attribute}
    outputs, inputs, kernel, _ = weight.shape
    convolution = nn.Conv2d(inputs, outputs, kernel, firsts["strides"], firsts["pads"])
    convolution.load_state_dict({"weight": weight, "bias": bias})
    return convolution


def loss_of(answers: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Each is (examples, len(Output), cell rows, cell cols)."""
    split = Output.ROW_OFFSET
    logits, wanted = answers[:, :split], targets[:, :split]
    # Nearly all cells are plain background: those that the network already gets right count for little.
    focus = (logits.detach().sigmoid() - wanted).abs() + 0.1
    heat = functional.binary_cross_entropy_with_logits(logits, wanted, weights[:, :split] * focus, reduction="sum")
    shape = functional.smooth_l1_loss(answers[:, split:], targets[:, split:], reduction="none", beta=0.05)
    return (heat + (shape * weights[:, split:]).sum()) * (30 / logits[:, 0].numel())


def descend(network: nn.Module, optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    """Move the weights one step against the loss."""
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT)
    optimiser.step()
