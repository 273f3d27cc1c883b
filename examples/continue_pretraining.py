"""Go on pre-training a model from the Hugging Face Hub: the core of `bert-data train`, in Python.

    python examples/continue_pretraining.py --shards shards --model FacebookAI/xlm-roberta-base \\
        --output_dir trained

The shards are unmasked, and made with `--eval-fraction` and that model's vocabulary, which may be
extended. It takes all of `TrainingArguments` too, and runs under `torchrun`. A second run resumes.
"""

from pathlib import Path

from transformers import AutoModelForMaskedLM, AutoTokenizer, HfArgumentParser, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

import bert_data

if __name__ == "__main__":
    parser = HfArgumentParser(TrainingArguments)
    parser.add_argument("--shards", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--masking", default="whole-word")
    parser.add_argument("--masked_lm_prob", "--masked-lm-prob", type=float, default=0.15)
    parser.set_defaults(eval_strategy="epoch", save_total_limit=2)
    training, asked = parser.parse_args_into_dataclasses()

    tokenizer = AutoTokenizer.from_pretrained(asked.shards)
    # From a store, this is bert_data.open_stream("store", tokens=2e9, masking="whole-word").
    data = bert_data.open_dataset(asked.shards).to_torch(
        seed=training.seed, masking=asked.masking, masked_lm_prob=asked.masked_lm_prob
    )

    model = AutoModelForMaskedLM.from_pretrained(asked.model)
    bert_data.extend_embeddings(model, asked.shards)  # It refuses any other vocabulary.
    trainer = bert_data.Trainer(model, training, train_dataset=data, processing_class=tokenizer)
    Path(training.output_dir).mkdir(parents=True, exist_ok=True)  # Every process looks in it.
    trainer.train(resume_from_checkpoint=get_last_checkpoint(training.output_dir))
    trainer.save_model()
