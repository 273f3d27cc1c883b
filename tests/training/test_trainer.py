"""However a step is divided, it has the loss and gradients of one large batch."""

import json
from pathlib import Path

import pytest
from ranks import run_on_ranks
from snippets import SNIPPETS
from support import ENGLISH, ROOT, write

import bert_data

pytestmark = pytest.mark.peers

EXAMPLE = str(ROOT / "examples" / "continue_pretraining.py")
WITH_TO_TORCH, WITH_DATASETS = SNIPPETS["Hugging Face's `Trainer`"]
RECIPES = {
    "packed": {"objective": "mlm", "pack": True, "masking": "none"},
    "unmasked": {"objective": "mlm", "masking": "none", "max_seq_length": 256},
    "pairs": {"objective": "sop", "format": "parquet", "short_seq_prob": 0.7},
}
JOBS = {
    "example-bert": (EXAMPLE, "unmasked", "bert"),
    "example-xlm-roberta": (EXAMPLE, "unmasked", "xlm-roberta"),
    "example-modernbert": (EXAMPLE, "unmasked", "modernbert"),
    "example-packed": (EXAMPLE, "packed", "xlm-roberta"),
    "to_torch-xlm-roberta": (WITH_TO_TORCH, "unmasked", "xlm-roberta"),
    "datasets-bert": (WITH_DATASETS, "pairs", "bert"),
    "datasets-albert": (WITH_DATASETS, "pairs", "albert"),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory, sample_vocab):
    """A folder of shards for each recipe, and a tiny model of each type, without dropout."""
    import transformers

    folder = tmp_path_factory.mktemp("trainer")
    for name, recipe in RECIPES.items():
        options = recipe | {"dupe_factor": 1, "eval_fraction": 0.2}
        bert_data.create_pretraining(ENGLISH, sample_vocab, folder / name / "shards", **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "packed" / "shards")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    for model_type in {model_type for *_, model_type in JOBS.values()}:
        config = transformers.AutoConfig.for_model(
            model_type, vocab_size=3000, num_hidden_layers=2, pad_token_id=0, **sizes
        )
        config.update({name: 0.0 for name in config.to_dict() if "dropout" in name})
        transformers.set_seed(0)
        kind = "AutoModelForMaskedLM" if model_type == "modernbert" else "AutoModelForPreTraining"
        getattr(transformers, kind).from_config(config).save_pretrained(folder / model_type)
        tokenizer.save_pretrained(folder / model_type)
    return folder


@pytest.fixture(scope="module", params=[1, 2], ids=["accumulated", "two ranks"])
def stepped(request, made, tmp_path_factory):
    """The folder where each rank has saved its step of each job."""
    folder = tmp_path_factory.mktemp("stepped")
    jobs = {
        name: {"program": program, "folder": str(made / recipe), "model": str(made / model_type)}
        for name, (program, recipe, model_type) in JOBS.items()
    }
    write(folder / "jobs.json", json.dumps(jobs))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_DATASETS_CACHE", str(folder / "cache"))
        run_on_ranks(Path(__file__).with_name("one_step.py"), request.param, folder)
    return folder


@pytest.mark.parametrize("job", JOBS)
def test_a_step_is_that_of_one_large_batch(made, stepped, job):
    import torch
    from transformers import AutoModelForMaskedLM, AutoModelForPreTraining

    _, recipe, model_type = JOBS[job]
    results = [torch.load(path, weights_only=True) for path in stepped.glob(f"{job}-*.pt")]
    masks = {} if recipe == "pairs" else {"masking": "whole-word"}
    dataset = bert_data.open_dataset(made / recipe / "shards").to_torch(**masks)
    dataset.set_epoch(0)
    by_ids = {tuple(filter(None, item["input_ids"].tolist())): item for item in dataset}
    items = [by_ids[tuple(filter(None, row))] for each in results for row in each["rows"]]
    predictions = torch.stack([(item["labels"] != -100).sum() for item in items]).view(4, 2).sum(1)
    assert len(predictions.unique()) > 1 or recipe == "packed"

    kind = AutoModelForPreTraining if recipe == "pairs" else AutoModelForMaskedLM
    model = kind.from_pretrained(made / model_type)
    loss = model(**bert_data.Collator(model.config)(items)).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    for result in results:
        assert result["log"][0]["loss"] == pytest.approx(loss.item(), abs=2e-4)
        torch.testing.assert_close(result["weights"], model.state_dict(), atol=1e-5, rtol=1e-4)


def test_the_eval_loss_is_not_multiplied_by_the_ranks(stepped):
    import torch

    log = torch.load(stepped / "example-bert-0.pt", weights_only=True)["log"]
    [loss] = (entry["eval_loss"] for entry in log if "eval_loss" in entry)
    assert loss == pytest.approx(log[0]["loss"], rel=0.1)


def one_step(made, folder, dataset, batch_size, accumulation, **others):
    from transformers import AutoModelForPreTraining, TrainingArguments

    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=batch_size,
        gradient_accumulation_steps=accumulation,
        max_steps=1,
        optim="sgd",
        learning_rate=1,
        max_grad_norm=0,
        save_strategy="no",
        use_cpu=True,
    )
    model = AutoModelForPreTraining.from_pretrained(made / "bert")
    trainer = bert_data.Trainer(model, arguments, train_dataset=dataset, **others)
    return trainer, trainer.train().training_loss


def test_a_short_last_step_and_a_micro_batch_with_no_predictions(made, tmp_path):
    import torch

    items = list(bert_data.open_dataset(made / "pairs" / "shards")[:3].to_torch())
    items[0]["labels"].fill_(-100)
    whole, whole_loss = one_step(made, tmp_path, items, 3, 1)
    for batch_size in 1, 2:
        parts, loss = one_step(made, tmp_path, items, batch_size, 4)
        assert loss == pytest.approx(whole_loss)
        torch.testing.assert_close(parts.model.state_dict(), whole.model.state_dict())


def test_it_takes_opened_shards_and_a_loss_of_ones_own(made, tmp_path):
    def share_of_the_step(outputs, labels, num_items_in_batch):
        return 0 * outputs.prediction_logits.sum() + (labels != -100).sum() / num_items_in_batch

    data = bert_data.open_dataset(made / "pairs" / "shards")
    others = {"eval_dataset": {"some": data[:4]}, "compute_loss_func": share_of_the_step}
    trainer, loss = one_step(made, tmp_path, data, 2, 4, **others)
    assert loss == pytest.approx(1) and trainer.evaluate()["eval_some_loss"] == pytest.approx(1)
