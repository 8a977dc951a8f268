"""Train one of the networks that find plants. The model card beside the weights gives the commands."""

import argparse
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from survey.plants.detection.detector import Detector, read_shipped, stride_px_of
from survey.plants.teaching.examples import Example
from survey.plants.teaching.torch_network import Network, descend, loss_of
from training.architectures import Weights, small_network, tree_network
from training.camera import photographed
from training.real import RealFlights
from training.scenes import NETWORKS, Scenes

RESNET = "timm/resnet18.a1_in1k"
PEAK_RATES = {"palms": 4e-3, "trees": 1.5e-3, "rows": 4e-3}
PRETRAINED_PACE = 1.5  # ResNet's weights are far larger than fresh ones, so the same step moves them less.
BATCH, SIDE = 8, 128
VIEWS_OF_A_SCENE, POOL = 4, 400
SETTLED_LAYERS = 8
REPORT_STEPS = 250
STEPS_A_MEAN, MEAN_DECAY = 20, 0.97


def resnet_weights() -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    return load_file(hf_hub_download(RESNET, "model.safetensors"))


def first_network(name: str, start: Path | None) -> tuple[Network, list[torch.nn.Parameter]]:
    """The network, and those of its weights that came from ResNet."""
    pretrained: list[torch.nn.Parameter] = []
    if start is not None and start.suffix == ".detector":
        network = Network.from_graph(read_shipped(start).graph)
    else:
        network, pretrained = tree_network(resnet_weights()) if name == "trees" else (small_network(), [])
        if start is not None:
            network.load_state_dict(torch.load(start))
    if start is not None and name == "trees":
        # The first layers have settled by now, and leaving them alone makes a step a third quicker.
        network.layers[:SETTLED_LAYERS].requires_grad_(False).eval()
    return network.to(memory_format=torch.channels_last), pretrained


def batches(scenes: Scenes, name: str) -> Iterator[list[Example]]:
    """Each view is used once, or the network learns it by heart. A pool parts the views of one scene."""
    pool: list[Example] = []
    while True:
        while len(pool) < POOL + BATCH:
            scene = scenes.draw(name)
            pool += [photographed(scene, scenes.random, SIDE).example() for _ in range(VIEWS_OF_A_SCENE)]
        yield [pool.pop(scenes.random.integers(len(pool))) for _ in range(BATCH)]


def train(
    name: str, scenes: Scenes, steps: int, start: Path | None, pace: float, bfloat16: bool = False
) -> Iterator[Network]:
    """The mean of the network over its latest steps, at each report and at the end.

    The learning rate rises briefly to `pace` times the network's usual peak, and then falls to nothing.
    """
    network, pretrained = first_network(name, start)
    fresh = [weight for weight in network.parameters() if weight not in set(pretrained)]
    rate = pace * PEAK_RATES[name]
    groups = [{"params": fresh, "lr": rate}, {"params": pretrained, "lr": PRETRAINED_PACE * rate}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(50 * step / steps + 0.01, 1, 1.4 * (1 - step / steps))
    )
    losses = []
    mean = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(MEAN_DECAY), use_buffers=True)
    for step, batch in enumerate(islice(batches(scenes, name), steps), start=1):
        pictures, targets, weights = (torch.from_numpy(np.stack(part)).float() for part in zip(*batch, strict=True))
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            answers = network(pictures)
        loss = loss_of(answers.float(), targets, weights)
        descend(network, optimiser, loss)
        schedule.step()
        losses.append(loss.item())
        if step % STEPS_A_MEAN == 0 or step == steps:
            mean.update_parameters(network)
        if step % REPORT_STEPS == 0 or step == steps:
            recent = np.mean(losses[-REPORT_STEPS:])
            print(f"step {step}: loss {recent:.3f}, {time.process_time():.0f} CPU s", flush=True)
            yield mean.module


def save(network: Network, out: Path) -> None:
    """The detector, and beside it a checkpoint to go on from."""
    torch.save(network.state_dict(), out.with_suffix(".pt"))
    graph = network.to_graph()
    Detector(graph, stride_px_of(graph)).save(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("--pack", type=Path, required=True, help="the file that `training.pack` wrote")
    parser.add_argument("--out", type=Path, required=True, help="the .detector to write")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--start", type=Path, help="a .pt checkpoint or a .detector to go on from")
    parser.add_argument("--pace", type=float, default=1.0, help="scales the learning rate; a .detector needs about 0.1")
    parser.add_argument("--bfloat16", action="store_true", help="quicker on processors that have it")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    all_scenes = Scenes(RealFlights(options.pack), options.seed)
    for latest in train(options.name, all_scenes, options.steps, options.start, options.pace, options.bfloat16):
        save(latest, options.out)
