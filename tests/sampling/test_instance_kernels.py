"""The planning, layout and masking kernels against their twins."""

from dataclasses import replace
from functools import partial
from itertools import count, groupby, pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from reference import masking as twins
from reference import sampling
from reference.native import KeyedRandom
from support import SPECIALS, write

from bert_data.config.settings import InstanceSettings, MaskSettings, TokenizerSettings
from bert_data.readers.documents import ORIGIN
from bert_data.sampling import planning
from bert_data.sampling.batch import Frame, InstanceBuilder, concatenate
from bert_data.sampling.masking.masker import Masker
from bert_data.sampling.masking.weights import entries_of
from bert_data.sampling.packing import PackedFrame, group_sequences
from bert_data.sampling.rows import ROW, row_type, sorted_by_key
from bert_data.store.copying import Selection
from bert_data.store.gathering import TokenArrays
from bert_data.store.token_store import StoredText
from bert_data.tokenizers.encoded import join_blocks
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.word_kernels import PARTIAL_START, PIECE, SEPARATE, STOP, WIDE_STOP
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer

pytestmark = [pytest.mark.kernel, pytest.mark.slow]

BERT = Template([2], [3], [3], pad=1, has_types=True)
shapes = st.lists(
    st.lists(st.integers(1, 12) | st.integers(1, 90), min_size=1, max_size=8),
    min_size=2,
    max_size=6,
)
seeds = st.integers(-(2**70), 2**70)


def starts_word(id_):
    return id_ % 23 in (0, 1, 4, 9) and id_ % 200 < 140


def random_pieces(count=20_000):
    pieces, draw = np.zeros(count, PIECE), np.random.default_rng(0)
    pieces["first"] = draw.choice([0, 0, 0, SEPARATE], count)
    pieces["last"] = draw.choice([0, STOP, WIDE_STOP], count, p=[0.8, 0.17, 0.03])
    pieces["partial"] = draw.choice([0, PARTIAL_START], count)
    return pieces


READER = sampling.Reader(starts_word, random_pieces())


def numbered(shape):
    """A corpus of sentences with these lengths, as lists and as the store's arrays."""
    ids = count(5)
    corpus = [[[next(ids) for _ in range(length)] for length in lengths] for lengths in shape]
    arrays = (
        np.arange(5, next(ids), dtype=np.uint16),
        np.cumsum([0, *(length for lengths in shape for length in lengths)]),
        np.cumsum([0, *map(len, shape)]),
    )
    arrays += (np.packbits([*map(starts_word, arrays[0].tolist())], bitorder="little"),)
    for array in arrays:
        array.flags.writeable = False
    return corpus, StoredText(
        *arrays, np.zeros(len(shape), ORIGIN), np.zeros(len(shape), np.uint64)
    )


def mixed(documents, cuts):
    """Groups from (first document, copies, whether a new source starts)."""
    cuts = {0: (1, False)} | {first: rest for first, *rest in cuts if first < documents}
    firsts = sorted(cuts)
    sources = np.cumsum([cuts[first][1] for first in firsts])
    return [
        planning.DocumentGroup(source, range(first, end), cuts[first][0])
        for source, first, end in zip(sources, firsts, [*firsts[1:], documents], strict=True)
    ]


def planned(text, plan_tasks, settings, rows_in_memory):
    """A task for each document, so that every cut is tried."""
    tasks = [it._replace(documents=range(n, n + 1)) for it in plan_tasks for n in it.documents]
    with mock.patch.object(planning, "MAX_ROWS_IN_MEMORY", rows_in_memory):
        runs = [
            run
            for task in tasks
            for run in planning.plan_rows(text, task, settings, BERT, READER.pieces)
        ]
    rows = np.concatenate([np.zeros(0, ROW), *runs])
    return rows[np.argsort(rows["key"])]


def as_dicts(batch):
    return [
        {name: array[row].tolist() for name, array in batch.items()}
        for row in range(len(batch["input_ids"]))
    ]


@pytest.mark.parametrize(
    ("options", "twin"),
    [
        (
            {"objective": "nsp", "short_seq_prob": 0.5},
            partial(sampling.next_sentence_pairs, reader=READER),
        ),
        (
            {"objective": "sop", "short_seq_prob": 0.5},
            partial(sampling.sentence_order_pairs, reader=READER),
        ),
        (
            {"objective": "electra", "short_seq_prob": 0.5},
            partial(sampling.consecutive_segments, reader=READER),
        ),
        ({"objective": "mlm"}, sampling.full_sentences),
        (
            {"objective": "mlm", "pack": True},
            partial(sampling.whole_documents, reader=READER),
        ),
        ({"objective": "mlm", "cross_documents": True}, sampling.across_documents),
    ],
)
@given(
    shape=shapes,
    cuts=st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3), st.booleans()), max_size=3),
    length=st.integers(5, 70),
    seed=seeds,
    rows_in_memory=st.integers(1, 30),
)
@example(shape=[[9000, 3], [5000]], cuts=[], length=16, seed=1, rows_in_memory=500)
def test_plans_equal_twins(options, twin, shape, cuts, length, seed, rows_in_memory):
    corpus, text = numbered(shape)
    if "cross_documents" in options:
        blocks = Selection.of_documents(text, range(len(shape)))._replace(separator=3).blocks()
        joined = join_blocks((block.tokens for block in blocks), "uint16")
        text = replace(text, **vars(joined))
        corpus = [[*document, [3]] for document in corpus]
    settings = InstanceSettings(length, dupe_factor=2, random_seed=seed, **options)
    plan_tasks = list(planning.cut_tasks(text, mixed(len(shape), cuts), settings))
    pairs = []
    for task in plan_tasks:
        own = {id_ for n in task.documents for sentence in corpus[n] for id_ in sentence} - {3}
        for number in range(2 * task.group.copies):
            of_pass = twin(corpus, planning.describe_pass(text, task, settings, number, BERT))
            pairs += [pair for pair in of_pass if not own.isdisjoint(pair.a)]
    pairs.sort()
    rows, frame = planned(text, plan_tasks, settings, rows_in_memory), Frame(length, BERT)
    assert rows["key"].tolist() == sorted({pair.key for pair in pairs})
    found = as_dicts(frame.assemble(TokenArrays(text.ids, None), rows)) if pairs else []
    assert found == [
        sampling.lay_out([pair.a, pair.b], frame) | {"next_sentence_labels": [pair.label]}
        for pair in pairs
    ]


special_ids = st.lists(st.integers(900, 909), max_size=2)
spans = st.lists(st.tuples(st.integers(0, 80), st.integers(0, 20)), min_size=1, max_size=6)


@given(
    instances=st.lists(spans, min_size=1, max_size=7),
    template=st.builds(Template, *[special_ids] * 3, st.integers(0, 3), has_types=st.booleans()),
    starts_word=st.lists(st.integers(0, 1), min_size=100, max_size=100),
)
def test_any_list_of_spans_is_laid_out_as_the_twin_does(instances, template, starts_word):
    ids, frame = list(range(5, 105)), Frame(140, template)
    rows = np.zeros(len(instances), row_type(max(map(len, instances))))
    for row, instance in zip(rows, instances, strict=True):
        row["starts"][: len(instance)], row["lengths"][: len(instance)] = np.array(instance).T
    source = TokenArrays(np.array(ids, np.uint16), np.packbits(starts_word, bitorder="little"))
    batch = frame.assemble(source, rows)
    assert frame.lengths_of(rows).tolist() == batch["input_mask"].sum(axis=1).tolist()
    for found, instance in zip(as_dicts(batch), instances, strict=True):
        tokens, words = ([each[at : at + n] for at, n in instance] for each in (ids, starts_word))
        assert found.items() >= sampling.lay_out(tokens, frame).items()
        assert found["token_boundary"] == sampling.lay_out_word_starts(words, frame)


@given(
    lengths=st.lists(st.integers(1, 9) | st.integers(1, 40), min_size=1, max_size=40),
    spare=st.integers(0, 60),
)
def test_sequences_are_grouped_as_the_twin_does(lengths, spare):
    capacity = max(lengths) + spare
    order, ends = group_sequences(np.array(lengths), capacity)
    found = [order[start:stop].tolist() for start, stop in pairwise([0, *ends])]
    assert found == list(sampling.fill_instances(lengths, capacity))


@given(
    instances=st.lists(spans, min_size=1, max_size=7),
    template=st.builds(Template, *[special_ids] * 3, st.integers(0, 3), has_types=st.booleans()),
    starts_word=st.lists(st.integers(0, 1), min_size=100, max_size=100),
)
def test_sequences_are_laid_out_as_the_twin_does(instances, template, starts_word):
    ids, frame = list(range(5, 105)), PackedFrame(150, template)
    rows = [(key, (at, 0), (n, 0), 0) for key, each in enumerate(instances) for at, n in each]
    rows = np.array(rows, ROW)
    source = TokenArrays(np.array(ids, np.uint16), np.packbits(starts_word, bitorder="little"))
    batch = frame.assemble(source, rows)
    assert frame.lengths_of(rows).tolist() == batch["input_mask"].sum(axis=1).tolist()
    marks = Frame(150, Template(*([1] * len(each) for each in template.parts), pad=0))
    for found, instance in zip(as_dicts(batch), instances, strict=True):
        tokens, words = ([each[at : at + n] for at, n in instance] for each in (ids, starts_word))
        assert found.items() >= sampling.lay_out_sequences(tokens, frame).items()
        assert found["token_boundary"] == sampling.lay_out_sequences(words, marks)["input_ids"]


VOCABULARY = BertTokenizer(
    [*SPECIALS, "a", "ab", "##b", "##c", "학", "##교", "##교에", "北", "京"], "test"
).with_settings(with_defaults(TokenizerSettings()))
WEIGHTS = {"ab": 5, "abc": 0, "a a": 0.3, "학교": 9, "학": 2, "北京": 4, "[SEP]": 7}
with_long_words = st.lists(st.tuples(st.integers(1, 13), st.integers(0, 14)), min_size=1).map(
    lambda words: [id_ for first, rest in words for id_ in [first] + [7] * rest][:130]
)


@pytest.mark.parametrize("masking", ["token", "whole-word", "span"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_packed", [False, True])
@given(
    tokens=st.lists(st.integers(1, 13), min_size=1, max_size=130) | with_long_words,
    probability=st.floats(0, 1),
    cap=st.integers(1, 140),
    key=st.integers(0, 2**64 - 1),
)
def test_masks_equal_twins(
    tmp_path, masking, is_weighted, is_packed, tokens, probability, cap, key
):
    for_rate, sequences = tokens, []
    if is_packed:
        texts = [
            list(text) for is_text, text in groupby(tokens, lambda id_: id_ > 3) if is_text
        ] or [[5]]
        sequences = [[2, *text, 3] for text in texts]
        tokens, for_rate = sampling.join(sequences), sampling.join(texts)
    path = write(tmp_path / "weights", "".join(f"{w} {x}\n" for w, x in WEIGHTS.items()))
    settings = MaskSettings(
        masking, probability, cap, 0.5, 0.3, mask_weights=path if is_weighted else None
    )
    masker = Masker(settings, VOCABULARY, seed=3)
    # Now and then an ideograph goes on with a word, as in segmented text.
    is_joined = [token == 13 and key >> at % 64 & 1 for at, token in enumerate(tokens)]
    boundaries = (VOCABULARY.starts_word[tokens] & np.logical_not(is_joined)).astype(int).tolist()
    random = KeyedRandom(int(masker.rules.purpose), key)
    wanted = twins.number_to_predict(for_rate, probability, cap)
    entries = entries_of(WEIGHTS if is_weighted else {}, VOCABULARY)
    weights = twins.weigh([VOCABULARY.token_bytes[t] for t in tokens], boundaries, entries)
    if masking != "token":
        words = twins.words_of(tokens, boundaries, masker.rules, cap)
        twin = twins.WordMasking(random, tokens, weights, masker.rules, [*masker.span_lengths], cap)
        shown = twin.mask(words, wanted, by_sequence=is_packed and masking == "span")
    elif is_weighted:
        shown = twins.mask_weighted_tokens(random, tokens, weights, wanted, masker.rules)
    else:
        shown = twins.mask_tokens(random, tokens, wanted, masker.rules)

    tail, padding = [0] * (key % 3), [0] * (cap - len(shown))
    batch = {
        "input_ids": np.array([tokens + tail] * 2, np.int32),
        "input_mask": np.array([[1] * len(tokens) + tail] * 2, np.int32),
        "token_boundary": np.array([boundaries + tail] * 2, np.int32),
    }
    if is_packed:
        numbers = [n for n, each in enumerate(sequences, 1) for _ in each]
        batch["sequence_ids"] = np.array([numbers + tail] * 2, np.int32)
    for masked in as_dicts(masker.mask(batch, [key] * 2)):
        assert masked["input_ids"] == [shown.get(at, t) for at, t in enumerate(tokens)] + tail
        assert masked["masked_lm_positions"] == sorted(shown) + padding
        assert masked["masked_lm_ids"] == [tokens[at] for at in sorted(shown)] + padding
        assert masked["masked_lm_weights"] == [1.0] * len(shown) + padding


@pytest.mark.parametrize("masking", ["token", "span"])
@pytest.mark.parametrize("frame", [Frame(70, BERT), PackedFrame(150, BERT)])
@given(instances=st.lists(spans, min_size=1, max_size=7), size=st.integers(1, 8))
def test_masking_while_building_equals_masking_the_batch(masking, frame, instances, size):
    instances = instances if frame.is_packed else [each[:1] for each in instances]
    rows = [(key, (at, 0), (n, 0), 0) for key, each in enumerate(instances) for at, n in each]
    rows, ids = np.array(rows, ROW), np.arange(100, dtype=np.uint16) % 9 + 5
    source = TokenArrays(ids, np.packbits(VOCABULARY.starts_word[ids], bitorder="little"))
    masker = Masker(MaskSettings(masking, 0.3, 9), VOCABULARY, seed=3)
    tables = masker.tables(frame.length, frame.is_packed)
    builder = InstanceBuilder(frame, source, rows, masks=tables, cap=9)
    found = concatenate(list(builder.batches(size * frame.length)))
    expected = masker.mask(frame.assemble(source, rows), range(len(instances)))
    assert as_dicts(found) == as_dicts(expected)
    assert (builder.instances, builder.predictions) == (
        len(instances),
        found["masked_lm_weights"].sum(),
    )


@pytest.mark.parametrize("frame", [Frame(20, BERT), PackedFrame(20, BERT)])
def test_an_instance_that_does_not_fit_is_refused(frame):
    source = TokenArrays(np.ones(50, np.uint16), None)
    with pytest.raises(ValueError, match="longer than its frame"):
        frame.assemble(source, np.array([(0, (0, 0), (19, 0), 0)], ROW))


@given(keys=st.sets(st.integers(0, 2**64 - 1), max_size=200), seed=seeds)
@example(keys={0, 1, 2, 2**64 - 1}, seed=0)
def test_sorting_by_key_equals_numpy(keys, seed):
    rows = np.zeros(len(keys), ROW)
    rows["key"] = np.random.default_rng(abs(seed)).permutation(np.array([*keys], np.uint64))
    rows["label"] = np.arange(len(rows))
    assert sorted_by_key(rows).tobytes() == rows[np.argsort(rows["key"])].tobytes()
