"""`Trainer` reads a stream once and in order, resumes by row, and evaluates each source."""

import copy
import json
import pickle
import shutil

import pytest
from streams import PHASES, STEPS, make_store, recording_trainer, rows_at, tiny_bert
from support import ENGLISH, SPECIALS, write, write_vocab

import bert_data
from bert_data import BertDataError, UsageError, open_stream

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def store(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("trainer") / "store"
    return make_store(folder, sample_vocab, eval_fraction=0.2)


@pytest.fixture(scope="module")
def stream(store):
    return open_stream(store, phases=PHASES)


@pytest.fixture(scope="module")
def unbroken(stream, tmp_path_factory):
    trainer = recording_trainer(
        stream, tmp_path_factory.mktemp("run"), save_steps=1, logging_steps=1
    )
    trainer.train()
    return trainer


def checkpoint(trainer, step):
    return f"{trainer.args.output_dir}/checkpoint-{step}"


def edited(number, **changes):
    phases = copy.deepcopy(PHASES)
    phases[number - 1] |= changes
    return phases


def test_it_reads_each_phase_once_in_whole_steps_of_its_batch_size(stream, unbroken):
    assert list(unbroken.seen.values()) == [rows_at(stream.to_torch(), rows) for rows in STEPS]
    logged = [entry["row"] for entry in unbroken.state.log_history if "loss" in entry]
    assert logged == [rows.stop for rows in STEPS]
    assert unbroken.state.epoch == 1 and unbroken.args.num_train_epochs == 3


@pytest.mark.parametrize(
    ("step", "ignore_data_skip"), [(2, True), (5, False), (7, False), (11, False)]
)
def test_resuming_makes_no_earlier_row(
    stream, unbroken, tmp_path, monkeypatch, step, ignore_data_skip
):
    import torch

    trainer = recording_trainer(stream, tmp_path, ignore_data_skip=ignore_data_skip)
    kind, asked = type(trainer.train_dataset), []
    read = kind.__getitems__
    monkeypatch.setattr(kind, "__getitems__", lambda it, rows: asked.extend(rows) or read(it, rows))
    trainer.train(checkpoint(unbroken, step))
    assert asked == [row for rows in STEPS[step:] for row in rows]
    assert trainer.seen == {n: rows for n, rows in unbroken.seen.items() if n >= step}
    if not ignore_data_skip:
        torch.testing.assert_close(trainer.model.state_dict(), unbroken.model.state_dict())


def test_it_resumes_by_row_at_another_batch_size_or_past_a_gap(stream, unbroken, tmp_path):
    dataset = stream.to_torch()
    trainer = recording_trainer(stream, tmp_path, gradient_accumulation_steps=3)
    trainer.train(checkpoint(unbroken, 7))
    assert trainer.seen == {
        7 + n: rows_at(dataset, range(51 + 6 * n, 57 + 6 * n)) for n in range(3)
    }
    trainer = recording_trainer(stream[64:], tmp_path)
    trainer.train(checkpoint(unbroken, 7))
    assert trainer.seen == {7: rows_at(dataset, range(64, 68))}


@pytest.mark.parametrize(
    ("step", "options", "difference"),
    [
        (2, {"random_seed": 1}, "phase 1's random_seed was 12345, and is now 1"),
        (2, {"phases": edited(1, tokens=800)}, "phase 1's count of tokens, over which"),
        (7, {"phases": edited(1, masking="span")}, 'masking was "token", and is now "span"'),
        (7, {"phases": edited(2, shares={"en": 1})}, "phase 2's shares"),
        (7, {"phases": edited(2, tokens=5 * 32)}, "tokens so far was 256, and is now 160"),
        (7, {"phases": PHASES[:1]}, "row 50 was"),
    ],
)
def test_other_data_for_the_rows_so_far_is_refused(
    store, unbroken, tmp_path, step, options, difference
):
    trainer = recording_trainer(open_stream(store, **{"phases": PHASES} | options), tmp_path)
    with pytest.raises(BertDataError, match=f"checkpoint-{step}: .*other data.*{difference}"):
        trainer.train(checkpoint(unbroken, step))


def test_a_store_is_known_by_its_content(store, sample_vocab, unbroken, tmp_path):
    moved = shutil.copytree(store, tmp_path / "moved")
    trainer = recording_trainer(open_stream(moved, phases=PHASES), tmp_path)
    assert trainer.count_steps_after(checkpoint(unbroken, 7)) == 4
    other = make_store(tmp_path / "other", sample_vocab)
    trainer = recording_trainer(open_stream(other, phases=PHASES), tmp_path)
    with pytest.raises(BertDataError, match="tokens in each source was"):
        trainer.train(checkpoint(unbroken, 7))


def test_only_another_release_may_have_left_a_fact_out(stream, unbroken, tmp_path):
    folder = shutil.copytree(checkpoint(unbroken, 7), tmp_path / "checkpoint-7")
    state = json.loads((folder / "data_state.json").read_text())
    del state["made_from"]["phase 2's masking"]
    trainer = recording_trainer(stream, tmp_path)
    write(folder / "data_state.json", json.dumps(state))
    with pytest.raises(BertDataError, match="phase 2's masking was not set"):
        trainer.count_steps_after(folder)
    write(folder / "data_state.json", json.dumps(state | {"bert_data_version": "0.2.9"}))
    assert trainer.count_steps_after(folder) == 4


@pytest.mark.parametrize(
    ("step", "phases", "steps"),
    [
        (5, edited(2, max_seq_length=64, masking="span"), 3),
        (7, edited(2, tokens=40 * 32), 8),
        (11, [*PHASES, {"tokens": 32 * 128}], 2),
    ],
)
def test_later_rows_may_change(store, unbroken, tmp_path, step, phases, steps):
    trainer = recording_trainer(open_stream(store, phases=phases), tmp_path)
    trainer.train(checkpoint(unbroken, step))
    assert list(trainer.seen) == list(range(step, step + steps))


def test_a_torn_checkpoint_is_passed_over_and_one_of_unknown_data_refused(
    stream, unbroken, tmp_path
):
    trainer = recording_trainer(stream, tmp_path, save_strategy="no")
    with pytest.raises(UsageError, match="no complete checkpoint"):
        trainer.train(True)
    for step in 9, 10:
        shutil.copytree(checkpoint(unbroken, step), checkpoint(trainer, step))
    write(tmp_path / "checkpoint-10" / "trainer_state.json", "{")
    trainer.train(True)
    assert list(trainer.seen) == [9, 10]
    write(tmp_path / "checkpoint-9" / "data_state.json", "{}")
    with pytest.raises(BertDataError, match=r"data_state\.json: is damaged"):
        trainer.train(True)
    (tmp_path / "checkpoint-9" / "data_state.json").unlink()
    with pytest.raises(BertDataError, match=r"checkpoint-9: has no data_state\.json"):
        trainer.train(True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_train_epochs": 2}, "is read once.*tokens"),
        ({"num_train_epochs": 3}, "is read once.*tokens"),
        ({"max_steps": 12}, "has rows for 11 steps, and max_steps is 12.*tokens"),
        ({"gradient_accumulation_steps": 11}, "phase 1 has 43 rows, too few for a step of 44"),
        ({"accelerator_config": {"split_batches": True}}, "split_batches"),
    ],
)
def test_what_a_stream_cannot_give_is_refused(stream, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        recording_trainer(stream, tmp_path, **options).train()


def test_the_default_epochs_are_known_by_their_value(stream, unbroken, caplog):
    arguments = pickle.loads(pickle.dumps(unbroken.args))
    trainer = bert_data.Trainer(tiny_bert(), arguments, train_dataset=stream)
    assert trainer.count_steps_after(None) == len(STEPS)
    assert "is read once, not for the default of 3 epochs" in caplog.text


@pytest.mark.parametrize("options", [{"max_steps": 6}, {"num_train_epochs": 0.5}])
def test_a_part_may_be_read_and_then_stays_finished(stream, unbroken, tmp_path, options):
    trainer = recording_trainer(stream, tmp_path, **options)
    trainer.train()
    trainer.train(True)
    assert trainer.seen == {step: unbroken.seen[step] for step in range(6)}


def test_rows_that_do_not_fit_the_model_are_refused_at_the_start(store, stream, tmp_path):
    with pytest.raises(UsageError, match=r"phase 2: .*positions for 20"):
        recording_trainer(stream, tmp_path, tiny_bert(max_position_embeddings=20))
    with pytest.raises(UsageError, match="3,000 tokens, and the model's 100"):
        recording_trainer(stream, tmp_path, tiny_bert(vocab_size=100))
    with pytest.raises(UsageError, match="has no masks"):
        recording_trainer(open_stream(store, masking="none"), tmp_path)
    with pytest.raises(UsageError, match="consecutive rows"):
        recording_trainer(stream.sample(20), tmp_path).train()


def test_a_step_of_pairs_is_that_of_one_large_batch(store, tmp_path):
    import torch

    pairs = open_stream(store, objective="nsp", max_seq_length=64, short_seq_prob=0.7)
    dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model, twin = (tiny_bert("BertForPreTraining", **dropout) for _ in range(2))
    plain_sgd = {"optim": "sgd", "learning_rate": 1, "max_grad_norm": 0}
    recording_trainer(pairs, tmp_path, model, max_steps=1, **plain_sgd).train()
    twin(**bert_data.Collator(twin.config)(list(pairs[:16].to_torch()))).loss.backward()
    torch.optim.SGD(twin.parameters(), lr=1).step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def loss_on(model, dataset):
    return model.eval()(**bert_data.Collator(model.config)(list(dataset))).loss.item()


def test_each_source_has_an_eval_loss(store, tmp_path):
    stream = open_stream(store)
    options = {"eval_strategy": "steps", "load_best_model_at_end": True, "max_steps": 1}
    trainer = recording_trainer(stream, tmp_path, per_device_eval_batch_size=999, **options)
    trainer.train()
    logged = {name: it[name] for it in trainer.state.log_history for name in it}
    losses = {
        name: loss_on(trainer.model, it.to_torch()) for name, it in stream.eval_sets().items()
    }
    assert {name: logged[f"eval_{name}_loss"] for name in ("en", "ko")} == pytest.approx(losses)
    assert min(losses.values()) < logged["eval_loss"] < max(losses.values())
    assert trainer.state.best_metric == logged["eval_loss"]


@pytest.mark.parametrize("recipe", [{"objective": "mlm", "pack": True, "masking": "none"}, {}])
def test_shards_have_an_eval_loss_of_each_sources_own_text(tmp_path, recipe, caplog):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "a", "b"])
    sources = []
    for word in "ab":
        lines = (f"{word} " * (1 + n) + f"\n{word} {word}\n\n" for n in range(40))
        sources.append({"name": word, "inputs": write(tmp_path / f"{word}.txt", "".join(lines))})
    options = recipe | {"dupe_factor": 1, "eval_fraction": 0.5}
    shards = tmp_path / "shards"
    bert_data.create_pretraining(sources=sources, vocab=vocab, output_dir=shards, **options)
    trainer = recording_trainer(bert_data.open_dataset(shards), tmp_path / "out")
    assert {"eval_a_loss", "eval_b_loss", "eval_loss"} < trainer.evaluate().keys()

    def labels(dataset):
        return [label for item in dataset for label in item["labels"].tolist() if label != -100]

    a, b = (labels(trainer.eval_dataset[name]) for name in "ab")
    assert (set(a), set(b)) == ({5}, {6})
    lengths = {name: len(it) for name, it in bert_data.open_dataset(shards).eval_sets().items()}
    assert {name: len(it) for name, it in trainer.eval_dataset.items()} == lengths
    assert len(a + b) == len(labels(bert_data.open_dataset(shards, "eval").to_torch()))

    (shards / "origins_held_out_documents.npy").unlink()
    metrics = recording_trainer(bert_data.open_dataset(shards), tmp_path / "out").evaluate()
    assert "eval_a_loss" not in metrics and "one eval loss" in caplog.text


def test_a_checkpoint_of_shards_knows_them_too(sample_vocab, stream, unbroken, tmp_path):
    bert_data.create_pretraining(ENGLISH, sample_vocab, tmp_path / "shards", masking="none")
    data = bert_data.open_dataset(tmp_path / "shards")
    recording_trainer(data[:20], tmp_path, max_steps=1).train()
    for other, options, difference in [
        (data[20:40], {}, "the shards' hash"),
        (data[:20].to_torch(seed=42, masking="span"), {}, "masking was"),
        (data[:20].to_torch(masking="none"), {}, "masking was .*now not set"),
        (data[:20], {"gradient_accumulation_steps": 1}, "rows in a step was 16, and is now 8"),
        (stream, {}, "was not trained on a stream"),
    ]:
        with pytest.raises(BertDataError, match=difference):
            recording_trainer(other, tmp_path, **options).train(True)
    with pytest.raises(BertDataError, match="was trained on a stream"):
        recording_trainer(data, tmp_path).train(checkpoint(unbroken, 1))
    recording_trainer(data[20:40], tmp_path, max_steps=2, ignore_data_skip=True).train(True)


@pytest.mark.parametrize(
    "option", [{"data_seed": 1}, {"train_sampling_strategy": "group_by_length"}]
)
def test_arguments_that_would_order_other_data_get_a_warning(stream, tmp_path, caplog, option):
    recording_trainer(stream, tmp_path, max_steps=1)
    assert "has no effect" not in caplog.text
    recording_trainer(stream, tmp_path, max_steps=1, **option)
    assert "has no effect" in caplog.text


def test_labels_may_be_smoothed(stream, unbroken, tmp_path):
    trainer = recording_trainer(stream, tmp_path, max_steps=1, label_smoothing_factor=1e-6)
    assert trainer.train().training_loss == pytest.approx(unbroken.state.log_history[0]["loss"])
