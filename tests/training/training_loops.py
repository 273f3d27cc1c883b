"""Trains in the obvious ways, as one of some processes, and saves the batches of each loop."""

import json
import sys
from pathlib import Path

import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from ranks import join_ranks
from torch.utils.data import DataLoader, DistributedSampler

import bert_data

EPOCHS, BATCH_SIZE = 3, 2


def tiny_model():
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=3000, num_hidden_layers=1, **sizes)
    return transformers.BertForMaskedLM(config)


def rows_of(batch):
    return batch["input_ids"].tolist()


def with_trainer(dataset, folder, checkpoint=None, **options):
    seen = []

    class Recording(transformers.Trainer):
        def training_step(self, model, inputs, *others):
            seen.append(rows_of(inputs))
            return super().training_step(model, inputs, *others)

    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH_SIZE,
        save_steps=1,
        use_cpu=True,
        disable_tqdm=True,
        **options,
    )
    model = tiny_model()
    trainer = Recording(model, arguments, bert_data.Collator(model.config), dataset)
    trainer.train(checkpoint and f"{folder}/checkpoint-{checkpoint}")
    return seen


def with_accelerate(dataset, is_seedable):
    options = DataLoaderConfiguration(use_seedable_sampler=is_seedable)
    loader = DataLoader(
        dataset, BATCH_SIZE, shuffle=True, collate_fn=bert_data.Collator(tiny_model().config)
    )
    loader = Accelerator(cpu=True, dataloader_config=options).prepare(loader)
    return [rows_of(batch) for _ in range(EPOCHS) for batch in loader]


def with_a_plain_loop(dataset, ranks, rank):
    model = tiny_model()
    collator = bert_data.Collator(model.config)
    model = torch.nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    sampler = DistributedSampler(dataset, ranks, rank)
    workers = {"num_workers": 1, "persistent_workers": True}
    loader = DataLoader(dataset, BATCH_SIZE, sampler=sampler, collate_fn=collator, **workers)
    seen = []
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        dataset.set_epoch(epoch)
        for batch in loader:
            model(**batch).loss.backward()
            seen.append(rows_of(batch))
    return seen


def main(folder, shards):
    ranks, rank = join_ranks(folder)
    # With several ranks and no GPU, older transformers resume onto a device that torch rejects.
    torch.serialization.register_package(
        1, lambda storage: None, lambda storage, device: storage if device == "cpu:0" else None
    )

    def dataset():
        return bert_data.open_dataset(shards)[:12].to_torch()

    steps = 12 // BATCH_SIZE // ranks
    reused = dataset()
    seen = {
        "trainer": with_trainer(reused, folder),
        "resumed in the first epoch": with_trainer(reused, folder, 1),
        "resumed in the second": with_trainer(
            dataset(), folder, steps + 1, dataloader_num_workers=1
        ),
        "resumed after the second": with_trainer(dataset(), folder, 2 * steps),
        "accelerate": with_accelerate(dataset(), is_seedable=False),
        "accelerate, seedable": with_accelerate(dataset(), is_seedable=True),
        "plain": with_a_plain_loop(dataset(), ranks, rank),
    }
    Path(folder, f"seen-{rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
