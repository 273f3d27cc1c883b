"""Evaluation is a small part of a run, and can select the model that is saved."""

import pytest
from streams import recording_trainer
from support import ENGLISH, KOREAN, write
from train_command import call_before_each_step, load_weights, read_log

import bert_data

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def large_store(tmp_path_factory, model):
    """A store with over 3,000 held-out rows of 16 tokens."""
    directory = tmp_path_factory.mktemp("large")
    lines = [line for path in (ENGLISH, KOREAN) for line in path.read_text().splitlines() if line]
    text = "".join(f"{copy} {line}\n\n" for copy in range(20) for line in lines)
    bert_data.encode(
        write(directory / "text.txt", text), model, directory / "store", eval_fraction=0.5
    )
    return directory / "store"


@pytest.fixture
def eval_batch_sizes(monkeypatch):
    sizes, prediction_step = [], bert_data.Trainer.prediction_step

    def record_size(trainer, model, inputs, *args, **options):
        sizes.append(len(inputs["input_ids"]))
        return prediction_step(trainer, model, inputs, *args, **options)

    monkeypatch.setattr(bert_data.Trainer, "prediction_step", record_size)
    return sizes


@pytest.mark.parametrize(("step_count", "evaluation_count"), [(20, 1), (100, 3), (300, 10)])
def test_evaluation_is_a_small_fraction_of_the_run(
    train, large_store, model, out, eval_batch_sizes, step_count, evaluation_count
):
    flags = ["--use-cpu", "--disable-tqdm=true", "--max-seq-length=16", "--max-steps", step_count]
    assert "eval loss" in train(large_store, "--model", model, *flags).stdout
    assert sum(eval_batch_sizes) <= 0.25 * 8 * step_count
    steps = list(read_log(out / f"checkpoint-{step_count}", "eval_loss"))
    assert (len(steps), steps[-1]) == (evaluation_count, step_count)


def test_trainer_evaluates_on_a_bounded_sample(large_store, tmp_path, eval_batch_sizes):
    stream = bert_data.open_stream(large_store, max_seq_length=16)
    assert min(map(len, stream.eval_sets().values())) > 3000
    recording_trainer(stream, tmp_path, per_device_eval_batch_size=256).evaluate()
    assert sum(eval_batch_sizes) == 2048


def test_evaluation_starts_no_loader_workers(store, tmp_path, monkeypatch):
    from multiprocessing.process import BaseProcess

    monkeypatch.setattr(BaseProcess, "start", lambda _: pytest.fail("a worker was started"))
    options = {"dataloader_num_workers": 2, "dataloader_prefetch_factor": 4}
    trainer = recording_trainer(bert_data.open_stream(store), tmp_path, **options)
    assert trainer.evaluate()["eval_loss"] > 0
    assert trainer.args.dataloader_num_workers == 2


@pytest.mark.parametrize("flags", [["--eval-steps", 2], ["--eval-steps", 2, "--save-steps", 3]])
def test_load_best_model_saves_and_reports_the_best_step(train_steps, out, monkeypatch, flags):
    import torch

    def spoil_model(trainer, step, inputs):
        if step == 3:
            trainer.model.cls.predictions.bias.data[0] = 10

    call_before_each_step(monkeypatch, spoil_model)
    summary = train_steps(6, "--load-best-model-at-end", *flags).stdout
    best_loss = read_log(out / "checkpoint-6", "eval_loss")[2]
    assert "those of step 2" in summary and f"{best_loss:.4f}" in summary.partition("Model in")[2]
    torch.testing.assert_close(load_weights(out), load_weights(out / "checkpoint-2"))


def test_load_best_model_with_default_intervals_works(train_steps):
    assert "those of step 3" in train_steps(3, "--load-best-model-at-end").stdout


def test_best_model_is_selected_on_one_sample_across_an_extension(
    train, large_store, model, eval_batch_sizes
):
    flags = ["--use-cpu", "--max-seq-length=16", "--load-best-model-at-end", "--batch-size=256"]
    for step_count in 1, 10:
        train(large_store, "--model", model, *flags, "--max-steps", step_count)
    assert set(eval_batch_sizes) == {1, 256}  # One row checks the weights before each save.
