"""Train the detector that ships:  python -m training.train --checkpoint FILE"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from survey.core.container import write_container
from survey.models.detector_network import Network, take_step
from training.camera import photographed
from training.real import RealFlights
from training.scenes import Scenes

BATCH, SIDE, POOL = 10, 112, 1500
PEAK_RATE = 4e-3


def learning_rate(step: int, steps: int) -> float:
    """A short rise, a plateau, and a fall to nothing over the last half."""
    return PEAK_RATE * min((step + 1) / 100, 1, 2 * (1 - step / steps) + 0.005)


def train(data: Path, checkpoint: Path, steps: int, out: Path) -> None:
    torch.manual_seed(0)
    network = Network(normalised=True).to(memory_format=torch.channels_last)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99), use_buffers=True)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, betas=(0.9, 0.99), fused=True)
    parts, first_step = {"network": network, "average": average, "optimiser": optimiser}, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first_step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    scenes = Scenes(RealFlights(data), seed=first_step)
    random, pool, losses = scenes.random, [scenes.draw() for _ in range(150)], []
    for step in range(first_step, steps):
        pool = [*pool[-POOL:], scenes.draw()]
        batch = [photographed(pool[index], random, SIDE).example() for index in random.integers(len(pool), size=BATCH)]
        losses.append(take_step(network, optimiser, batch, learning_rate(step, steps)))
        average.update_parameters(network)
        if (step + 1) % 250 == 0 or step + 1 == steps:
            print(f"step {step + 1}: loss {np.mean(losses[-250:]):.3f}, {time.process_time():.0f} CPU s", flush=True)
            torch.save({"step": step + 1, **{name: part.state_dict() for name, part in parts.items()}}, checkpoint)
            write_container(out, "detector", {}, {"centres": average.module.to_graph()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, required=True, help="training resumes from it if it exists")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--out", type=Path, default=Path("survey/plants/detectors/plants.detector"))
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    train(**vars(parser.parse_args()))
