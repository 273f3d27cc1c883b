"""Plans a split's instances. Tasks write files of rows sorted by key, which are then merged."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import InstanceSettings
from bert_data.display import share
from bert_data.engine.job import Job
from bert_data.io import files
from bert_data.io.files import Count, HashedFile
from bert_data.native.keyed_random import new_stream, purpose_key
from bert_data.sampling import plan_kernels as kernels
from bert_data.sampling.batch import Frame
from bert_data.sampling.batch_kernels import SPECIAL_TOKENS_IN_A_SEQUENCE
from bert_data.sampling.mixing import DocumentGroup, Mix
from bert_data.sampling.plan import Plan, merge_files, pack_plan
from bert_data.sampling.plan_kernels import Pass
from bert_data.sampling.recipe import OBJECTIVES, Recipe, planner_for
from bert_data.sampling.rows import MAX_ROWS_IN_MEMORY, ROW, A, B, sorted_by_key
from bert_data.sampling.sentence_kernels import TextArrays
from bert_data.store.token_store import StoredText, TokenStore
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.words import WordFinder

_TASKS_WANTED = 8
_MIN_TASK_SIZE, _MAX_TASK_SIZE = 1 << 22, 1 << 26  # in tokens x passes


class SplitCounts(msgspec.Struct):
    """A split's entry in the manifest."""

    documents: Count
    corpus_tokens: Count  # in one pass over the mix
    instances: Count
    tokens: Count
    label_1: Count
    truncated_tokens: Count
    predictions: Count
    sequences: Count | msgspec.UnsetType = msgspec.UNSET  # if the instances are packed

    @property
    def masking_rate(self) -> float:
        special = SPECIAL_TOKENS_IN_A_SEQUENCE * (self.sequences or 0)
        return share(self.predictions, self.tokens - special)


@dataclass(frozen=True)
class Split:
    """The documents of `train` or `eval`, and the plan for them."""

    name: str
    store: TokenStore
    plan: Plan
    counts: SplitCounts = field(compare=False)  # with no predictions yet
    tokens_by_source: Counter[int] = field(compare=False)


class RandomNextGroups:
    """The groups that a random B is drawn from. Tasks share one, so it is indexed only once."""

    def __init__(self, groups: Sequence[DocumentGroup]) -> None:
        ranges = [(group.documents.start, group.documents.stop, group.copies) for group in groups]
        self.table = kernels.build_range_table(np.array(ranges, np.int64))
        self.sources = np.array([group.source for group in groups])
        self.first_documents = np.array([group.documents.start for group in groups])
        self.document_count = sum(len(group.documents) for group in groups)
        self._hash = files.hash_of(self.table.tobytes() + self.sources.tobytes())

    def identity(self) -> str:
        return self._hash


class PlanTask(NamedTuple):
    """What one task plans: some documents of a group."""

    group: DocumentGroup
    documents: range
    others: RandomNextGroups


def plan_split(job: Job, name: str, mix: Mix, store: TokenStore, recipe: Recipe) -> Split:
    """Plan and shuffle the instances of a mix, whose documents `store` holds end to end."""
    settings, text = recipe.settings, store.open()
    task = partial(_plan, store, settings, recipe.frame, recipe.words)
    planned = job.run(f"Planning {name}", task, cut_tasks(text, mix.groups(), settings))
    written = [part for some in planned for part in some]
    plan = merge_files(
        job, name, [part.file for part in written], sum(part.instances for part in written)
    )
    if settings.pack:
        plan = pack_plan(job, name, plan, recipe.frame)

    kept_tokens = sum(part.kept_tokens for part in written)
    counts = SplitCounts(
        documents=text.num_documents,
        corpus_tokens=mix.tokens(),
        instances=plan.num_instances,
        tokens=sum(part.tokens for part in written),
        label_1=sum(part.label_1 for part in written),
        truncated_tokens=max(0, settings.dupe_factor * mix.tokens() - kept_tokens),
        predictions=0,
        sequences=plan.num_rows if settings.pack else msgspec.UNSET,
    )
    by_source = Counter[int]()
    for part in written:
        by_source.update(part.tokens_by_source)
    return Split(name, store, plan, counts, by_source)


def cut_tasks(
    text: StoredText, groups: Sequence[DocumentGroup], settings: InstanceSettings
) -> Iterator[PlanTask]:
    """Divide the documents into tasks of about equal work."""
    mixed_tokens = sum(len(text.tokens_of(each.documents)) * each.copies for each in groups)
    work = mixed_tokens * settings.dupe_factor // _TASKS_WANTED
    work = min(max(work, _MIN_TASK_SIZE), _MAX_TASK_SIZE)
    others_by_source = _find_random_next_groups(groups, settings)
    for group in groups:
        tokens = text.tokens_of(group.documents)
        step = max(1, work // (settings.dupe_factor * group.copies))
        sentences = np.searchsorted(
            text.sentence_offsets, np.arange(tokens.start, tokens.stop, step)
        )
        firsts = np.searchsorted(text.document_offsets, sentences).tolist()
        for first, end in pairwise(sorted({*firsts, group.documents.stop})):
            yield PlanTask(group, range(first, end), others_by_source[group.source])


def plan_rows(
    text: StoredText,
    task: PlanTask,
    settings: InstanceSettings,
    template: Template,
    pieces: Array,
) -> Iterator[Array]:
    """Plan every pass over a task's documents, and yield the rows in blocks sorted by key.

    Each copy of a document is one more pass. `pieces` describes each id, as a `WordFinder` does.
    """
    documents = task.documents
    if settings.objective == "nsp" and task.others.document_count < 2:
        raise ValueError("a random B needs a second document")
    planner = planner_for(settings)
    arrays = TextArrays(
        text.ids, text.sentence_offsets, text.document_offsets, text.word_starts, pieces
    )
    rows = np.empty(MAX_ROWS_IN_MEMORY, ROW)
    filled = 0
    stream = new_stream()
    first_sentence = arrays.documents[documents.start]
    for number in range(settings.dupe_factor * task.group.copies):
        current_pass = describe_pass(text, task, settings, number, template)
        cursor = np.array([documents.start, first_sentence, arrays.sentences[first_sentence]])
        while cursor[kernels.DOCUMENT] < documents.stop:
            filled += planner(arrays, current_pass, stream, cursor, documents.stop, rows[filled:])
            if filled == len(rows):
                yield sorted_by_key(rows)
                filled = 0
    if filled:
        yield sorted_by_key(rows[:filled])


def describe_pass(
    text: StoredText, task: PlanTask, settings: InstanceSettings, number: int, template: Template
) -> Pass:
    """The kernels' settings for pass `number` over a task's documents."""
    tokens = text.tokens_of(task.group.documents)
    seed = settings.random_seed
    spans = OBJECTIVES[settings.objective].max_segments
    return Pass(
        max_tokens=settings.max_seq_length - template.count_special(spans),
        short_seq_prob=settings.short_seq_prob,
        targets=purpose_key(seed, "targets", number),
        pairs=purpose_key(seed, "pairs", number),
        order=purpose_key(seed, "order"),
        first_index=number * len(text.ids),
        separator=template.end[-1],
        first_token=tokens.start,
        end_token=tokens.stop,
        others=task.others.table,
        bounds=np.empty(settings.max_seq_length + 1, np.int64),
    )


class _PlannedFile(NamedTuple):
    """A file of planned rows, and what they hold."""

    file: HashedFile
    instances: int
    tokens: int
    label_1: int
    kept_tokens: int  # those in an A, or in a B that is from A's document
    tokens_by_source: dict[int, int]


def _find_random_next_groups(
    groups: Sequence[DocumentGroup], settings: InstanceSettings
) -> dict[int, RandomNextGroups]:
    """Map each source to its own groups or, if they cannot give its random Bs, to all groups."""
    groups_by_source: dict[int, list[DocumentGroup]] = {}
    for group in groups:
        groups_by_source.setdefault(group.source, []).append(group)
    result = dict.fromkeys(groups_by_source, RandomNextGroups(groups))
    if settings.random_next_from == "source":
        for source, source_groups in groups_by_source.items():
            if (candidates := RandomNextGroups(source_groups)).document_count > 1:
                result[source] = candidates
    return result


def _plan(
    store: TokenStore,
    settings: InstanceSettings,
    frame: Frame,
    words: WordFinder,
    task: PlanTask,
    prefix: Path,
) -> list[_PlannedFile]:
    text = store.open()
    written: list[_PlannedFile] = []
    for rows in plan_rows(text, task, settings, frame.template, words.tables.pieces):
        a, b = (rows["lengths"][:, span].copy() for span in (A, B))  # Sums are slow in place.
        # A random B reuses tokens of another document, so it does not count against truncation.
        is_b_from_same_document = (rows["label"] == 0) | (settings.objective == "sop")
        part = _PlannedFile(
            file=HashedFile.write(f"{prefix}.{len(written)}", rows.view(np.uint8)),
            instances=len(rows),
            tokens=int(frame.lengths_of(rows).sum()),
            label_1=int(rows["label"].sum()),
            kept_tokens=int(a.sum() + (b * is_b_from_same_document).sum()),
            tokens_by_source=_count_by_source(text, task, rows, int(a.sum() + b.sum())),
        )
        written.append(part)
    return written


def _count_by_source(text: StoredText, task: PlanTask, rows: Array, tokens: int) -> dict[int, int]:
    """How many of the `tokens` in some rows come from each source."""
    own_source, others = task.group.source, task.others
    if np.all(others.sources == own_source):
        return {own_source: tokens}
    first_tokens = text.sentence_offsets[text.document_offsets[others.first_documents]]
    b_sources = others.sources[np.searchsorted(first_tokens, rows["starts"][:, B], "right") - 1]
    counts = np.bincount(b_sources, rows["lengths"][:, B], own_source + 1).astype(np.int64)
    counts[own_source] += tokens - counts.sum()
    sources = np.flatnonzero(counts)
    return dict(zip(sources.tolist(), counts[sources].tolist(), strict=True))
