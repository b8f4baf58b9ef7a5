"""What the three training scripts share: a tiny model that is as slow as a large one, and a log."""

import argparse
import os
import time
from pathlib import Path

import torch

BATCH = 120  # over all workers, so that the result does not depend on how many there are


def say(text):
    if os.environ["RANK"] == "0":
        print(f"train: {time.time():.3f} {text}", flush=True)


def workers():
    return int(os.environ["WORLD_SIZE"])


def begin():
    say("began")
    parser = argparse.ArgumentParser()
    parser.add_argument("--job", required=True, help="as kubectl names it, such as job/train")
    parser.add_argument("--checkpoints", type=Path, required=True, help="a shared folder")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--save-every", type=int, default=30)
    parser.add_argument("--step-seconds", type=float, default=6, help="on one worker alone")
    parser.add_argument("--flat-from", type=int, default=1000, help="more workers add no speed")
    parser.add_argument("--save-seconds", type=float, default=4)
    return parser.parse_args()


def share_of_batch(step):
    inputs = torch.randn(BATCH, 8, generator=torch.Generator().manual_seed(step))
    return inputs[int(os.environ["RANK"])::workers()]


class Model(torch.nn.Module):
    """It sleeps where a large model would wait for the GPU or the disk."""

    def __init__(self, options):
        super().__init__()
        torch.manual_seed(0)
        self.options = options
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(8, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))

    def forward(self, inputs):
        time.sleep(self.options.step_seconds / min(workers(), self.options.flat_from))
        targets = inputs.sin().sum(dim=1, keepdim=True)
        return {"loss": (self.layers(inputs) - targets).square().mean()}

    def state_dict(self, *arguments, **keywords):
        time.sleep(self.options.save_seconds)
        say("saved")
        return super().state_dict(*arguments, **keywords)
