"""Helpers for the tests of `bert-data train`."""

import json

import bert_data

QUICK = ["--use-cpu", "--disable-tqdm", "true", "--eval-strategy", "no"]


def save_model(directory, model, vocab):
    import transformers

    model.save_pretrained(directory)
    transformers.AutoTokenizer.from_pretrained(vocab).save_pretrained(directory)
    return directory


def read_json(path):
    return json.loads(path.read_text())


def load_weights(directory):
    from safetensors.torch import load

    return load((directory / "model.safetensors").read_bytes())


def list_checkpoints(directory):
    return sorted(path.name for path in directory.glob("checkpoint-*"))


def read_log(checkpoint, key):
    """Return the logged values of `key`, by step."""
    entries = read_json(checkpoint / "trainer_state.json")["log_history"]
    return {entry["step"]: entry[key] for entry in entries if key in entry}


def call_before_each_step(monkeypatch, hook):
    """Call `hook(trainer, step, inputs)` before each micro-batch. Steps count from 1."""
    training_step = bert_data.Trainer.training_step

    def hooked_step(trainer, model, inputs, *args):
        hook(trainer, trainer.state.global_step + 1, inputs)
        return training_step(trainer, model, inputs, *args)

    monkeypatch.setattr(bert_data.Trainer, "training_step", hooked_step)


def interrupt_at_step(monkeypatch, fatal_step):
    """End the run with an error at the start of `fatal_step`."""

    def fail(trainer, step, inputs):
        if step == fatal_step:
            raise bert_data.BertDataError("interrupted by the test")

    call_before_each_step(monkeypatch, fail)
