"""Runs `bert-data train` as one of some ranks, logs its rows, and may be killed in a given step.

`FATAL_SIGNAL` names another signal than SIGKILL, and `FATAL_RANK` limits it to one rank.
`RANK_DIRECTORY` gives each `{rank}` a working directory, as if it had a file system of its own.
"""

import json
import os
import signal
import sys

import psutil
from ranks import join_ranks
from streams import rows_of

import bert_data
from bert_data.cli.main import main as run_command


def recording(log, fatal_step=-1):
    """`Trainer.training_step`, but it logs each batch's rows, and is killed in one step."""
    training_step = bert_data.Trainer.training_step

    def step(trainer, model, inputs, *others):
        if trainer.state.global_step == fatal_step:
            fatal_signal = signal.Signals[os.environ.get("FATAL_SIGNAL", "SIGKILL")]
            for process in *psutil.Process().children(recursive=True), psutil.Process():
                process.send_signal(fatal_signal)  # As a terminal or a scheduler does.
        with open(log, "a") as file:
            print(json.dumps([trainer.state.global_step, rows_of(inputs)]), file=file)
        return training_step(trainer, model, inputs, *others)

    return step


def rows_by_step(*logs):
    seen = {}
    for log in logs:
        for step, rows in map(json.loads, log.read_text().splitlines()):
            seen.setdefault(step, []).extend(rows)
    return seen


def main(folder, fatal_step, *arguments):
    import torch

    ranks, rank = join_ranks(folder)
    # With several ranks and no GPU, older transformers resume onto a device that torch rejects.
    torch.serialization.register_package(
        1, lambda storage: None, lambda storage, device: storage if device == "cpu:0" else None
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
    fatal_step = int(fatal_step) if int(os.environ.get("FATAL_RANK", rank)) == rank else -1
    bert_data.Trainer.training_step = recording(f"{folder}/rows-{rank}-of-{ranks}", fatal_step)
    os.chdir(os.environ.get("RANK_DIRECTORY", ".").format(rank=rank))
    run_command(["train", *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
