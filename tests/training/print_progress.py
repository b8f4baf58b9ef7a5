"""Stock trainers with their stock bars. Each stops at the given steps until it reads a line."""

import os
import sys
import tempfile
import time

import torch

FRAMEWORK, *PAUSES = sys.argv[1:4]
REPORTS = int(os.environ["REPORTS"])
EPOCHS, STEPS_AN_EPOCH, STEP_SECONDS = 4, 100, 0.11  # tqdm draws at most ten times a second


def before_step(steps_done):
    if str(steps_done) in PAUSES:
        os.write(REPORTS, b"%d\n" % steps_done)
        sys.stdin.readline()
    time.sleep(STEP_SECONDS)


def huggingface():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, inputs, labels):
            time.sleep(0 if self.training else STEP_SECONDS)
            return {"loss": (super().forward(inputs) - labels).pow(2).mean()}

    class Pause(TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            before_step(state.global_step)

    data = [{"inputs": torch.rand(4), "labels": torch.rand(1)} for _ in range(STEPS_AN_EPOCH)]
    arguments = TrainingArguments(
        output_dir=tempfile.mkdtemp(), num_train_epochs=EPOCHS, per_device_train_batch_size=1,
        per_device_eval_batch_size=1, eval_strategy="epoch", logging_steps=10, save_strategy="no",
        use_cpu=True, report_to="none", disable_tqdm=FRAMEWORK == "huggingface-lines")
    trainer = Trainer(Model(4, 1), arguments, train_dataset=data, eval_dataset=data[:10],
                      callbacks=[Pause()])
    trainer.train()
    trainer.evaluate()


def lightning():
    from lightning import LightningModule, Trainer
    from lightning.pytorch.callbacks import TQDMProgressBar

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.model = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            before_step(self.global_step)
            return self.model(batch).pow(2).mean()

        def validation_step(self, batch):
            time.sleep(STEP_SECONDS)
            self.log("val_loss", self.model(batch).pow(2).mean(), prog_bar=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    data = torch.rand(STEPS_AN_EPOCH, 4)
    trainer = Trainer(accelerator="cpu", max_epochs=EPOCHS, logger=False,
                      enable_checkpointing=False, callbacks=[TQDMProgressBar()])
    trainer.fit(Module(), torch.utils.data.DataLoader(data), torch.utils.data.DataLoader(data[:10]))


if __name__ == "__main__":
    (lightning if FRAMEWORK == "lightning" else huggingface)()
