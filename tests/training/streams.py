"""A small store of two sources, a run in two phases, and a tiny model that records its rows."""

from support import ENGLISH, KOREAN

import bert_data

SOURCES = [{"name": "en", "inputs": str(ENGLISH)}, {"name": "ko", "inputs": str(KOREAN)}]
# 43 rows and 26. In steps of 8 and of 4, each leaves some over.
PHASES = [
    {"tokens": 43 * 16, "max_seq_length": 16, "masked_lm_prob": [0.3, 0.15], "batch_size": 4},
    {"tokens": 26 * 32, "max_seq_length": 32, "shares": {"en": 0.2, "ko": 0.8}, "batch_size": 2},
]
STEPS = [range(n, n + 8) for n in range(0, 40, 8)] + [range(n, n + 4) for n in range(43, 67, 4)]
TINY = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "num_hidden_layers": 1}


def make_store(folder, vocab, **options):
    bert_data.encode(sources=SOURCES, vocab=vocab, output_dir=folder, **options)
    return folder


def tiny_bert(kind="BertForMaskedLM", **options):
    import transformers

    transformers.set_seed(0)
    config = transformers.BertConfig(**{"vocab_size": 3000} | TINY | options)
    return getattr(transformers, kind)(config)


def rows_of(batch):
    """Each row's ids and labels, without its padding."""
    pairs = zip(batch["input_ids"].tolist(), batch["labels"].tolist(), strict=True)
    return [[list(it) for it in zip(*row, strict=True) if it != (0, -100)] for row in pairs]


def rows_at(dataset, numbers):
    items = (dataset[number] for number in numbers)
    return [rows_of({name: it[name][None] for name in ("input_ids", "labels")})[0] for it in items]


def recording_trainer(data, folder, model=None, **options):
    """A trainer whose `seen` has the rows of each step."""
    import transformers

    class Recording(bert_data.Trainer):
        def training_step(self, model, inputs, *others):
            self.seen.setdefault(self.state.global_step, []).extend(rows_of(inputs))
            return super().training_step(model, inputs, *others)

    defaults = {"use_cpu": True, "disable_tqdm": True, "gradient_accumulation_steps": 2}
    arguments = transformers.TrainingArguments(str(folder), **defaults | options)
    trainer = Recording(model or tiny_bert(), arguments, train_dataset=data)
    trainer.seen = {}
    return trainer
