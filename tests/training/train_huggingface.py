"""Hugging Face's Trainer, with only its stock option to save on a signal."""

from transformers import Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint
from workload import Model, begin, say, share_of_batch, workers


class Log(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        say(f"step {state.global_step} {workers()}")


def main():
    options = begin()
    arguments = TrainingArguments(
        output_dir=str(options.checkpoints),
        enable_jit_checkpoint=True,
        save_steps=options.save_every, max_steps=options.steps, per_device_train_batch_size=1,
        optim="sgd", use_cpu=True, ddp_backend="gloo", ddp_find_unused_parameters=False,
        report_to="none", logging_strategy="no", disable_tqdm=True, remove_unused_columns=False,
    )
    trainer = Trainer(Model(options), arguments, train_dataset=range(options.steps * workers()),
                      data_collator=lambda batch: {"inputs": share_of_batch(batch[0])})
    trainer.callback_handler.callbacks.insert(0, Log())  # ahead of the one that saves
    trainer.train(resume_from_checkpoint=get_last_checkpoint(arguments.output_dir))


if __name__ == "__main__":
    main()
