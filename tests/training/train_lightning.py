"""Lightning's Trainer, with only its stock option to save on a signal."""

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint, OnExceptionCheckpoint
from workload import Model, begin, say, share_of_batch, workers


class Module(lightning.LightningModule):
    def __init__(self, options):
        super().__init__()
        self.model = Model(options)

    def training_step(self, batch):
        return self.model(share_of_batch(self.global_step))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02, momentum=0.9)


class Log(Callback):
    def on_train_batch_end(self, trainer, *_):
        say(f"step {trainer.global_step} {workers()}")


def main():
    options = begin()
    folder, interval = options.checkpoints, options.save_every
    trainer = lightning.Trainer(
        accelerator="cpu", strategy="ddp", devices=1, num_nodes=workers(), max_steps=options.steps,
        logger=False, enable_progress_bar=False, enable_model_summary=False,
        callbacks=[
            Log(),
            OnExceptionCheckpoint(folder),
            ModelCheckpoint(folder, save_last=True, save_top_k=0, every_n_train_steps=interval),
        ],
    )
    module = Module(options)
    batches = torch.utils.data.DataLoader(range(options.steps * workers()))
    trainer.fit(module, batches, ckpt_path="last")


if __name__ == "__main__":
    main()
