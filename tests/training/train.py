"""A training loop of one's own that loses no step when it is stopped. See docs/reclaims.md."""

import contextlib
import os
import signal
import subprocess
import sys

import torch
import torch.distributed as dist
from workload import Model, begin, say, share_of_batch, workers


@contextlib.contextmanager
def checkpointing(job):
    """Asks gputide to wait. Training goes on even if the API server cannot be reached."""
    def annotate(change):
        subprocess.run(["kubectl", "annotate", "--overwrite", "--request-timeout=5s", job, change],
                       stdout=subprocess.DEVNULL, check=False)

    annotate("gputide/checkpointing=true")
    try:
        yield
    finally:
        annotate("gputide/checkpointing-")


def train(options):
    # Both the kubelet and torchrun, when a worker joins, send SIGTERM and then wait.
    signals = []
    signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))

    model = Model(options)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    checkpoint, done = options.checkpoints / "train.pt", 0
    if checkpoint.exists():
        state = torch.load(checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    parallel = torch.nn.parallel.DistributedDataParallel(model)

    def save(step):
        if dist.get_rank() == 0:
            with checkpointing(options.job):
                draft = checkpoint.with_suffix(".new")
                torch.save({"step": step, "model": model.state_dict(),
                            "optimizer": optimizer.state_dict()}, draft)
                draft.replace(checkpoint)
        dist.barrier()

    for step in range(done + 1, options.steps + 1):
        loss = parallel(share_of_batch(step))["loss"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        # If one worker has to stop, all stop after the same step.
        totals = torch.tensor([loss.item() / workers(), len(signals)])
        dist.all_reduce(totals)
        mean_loss, stopping = totals.tolist()
        say(f"step {step} {workers()} {mean_loss:.6f}")
        if stopping or step % options.save_every == 0 or step == options.steps:
            save(step)
        if stopping and step < options.steps:
            sys.exit(os.EX_TEMPFAIL)  # torchrun restarts the workers that are left


def main():
    options = begin()
    dist.init_process_group("gloo")
    train(options)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
