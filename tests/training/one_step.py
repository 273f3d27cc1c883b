"""Takes one step of plain SGD with each program that `jobs.json` lists, as one of some ranks."""

import json
import os
import runpy
import sys
from pathlib import Path

import torch
import transformers
from ranks import join_ranks

import bert_data

ROWS_IN_A_STEP, BATCH_SIZE = 8, 2


def main(folder):
    ranks, rank = join_ranks(folder)
    seen = {}
    training_step = transformers.Trainer.training_step

    def recording(trainer, model, inputs, *others):
        seen["trainer"] = trainer
        seen["rows"] += inputs["input_ids"].tolist()
        return training_step(trainer, model, inputs, *others)

    transformers.Trainer.training_step = recording
    for name, job in json.loads(Path(folder, "jobs.json").read_text()).items():
        options = {
            "output_dir": f"{folder}/{name}",
            "per_device_train_batch_size": BATCH_SIZE,
            "gradient_accumulation_steps": ROWS_IN_A_STEP // BATCH_SIZE // ranks,
            "per_device_eval_batch_size": ROWS_IN_A_STEP // ranks,
            "max_steps": 1,
            "logging_steps": 1,
            "optim": "sgd",
            "learning_rate": 1,
            "max_grad_norm": 0,
            "seed": 0,
            "use_cpu": True,
        }
        seen["rows"] = []
        os.chdir(job["folder"])
        if job["program"].endswith(".py"):
            options |= {"shards": "shards", "model": job["model"]}
            sys.argv[1:] = [f"--{option}={value}" for option, value in options.items()]
            runpy.run_path(job["program"], run_name="__main__")
        else:
            model = transformers.AutoModelForPreTraining.from_pretrained(job["model"])
            arguments = transformers.TrainingArguments(**options)
            exec(job["program"], {"bert_data": bert_data, "model": model, "arguments": arguments})
        trainer = seen["trainer"]
        result = {"rows": seen["rows"], "log": trainer.state.log_history}
        torch.save(result | {"weights": trainer.model.state_dict()}, f"{folder}/{name}-{rank}.pt")


if __name__ == "__main__":
    main(*sys.argv[1:])
