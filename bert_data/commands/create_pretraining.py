"""`create-pretraining`: text, or saved token stores, to shards."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from itertools import starmap
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from bert_data.commands.arguments import Arguments
from bert_data.commands.preprocessing import CleanCorpus, Preprocessing
from bert_data.commands.runner import Command
from bert_data.commands.vocab_folder import optional_files
from bert_data.config.recipes import with_recipe
from bert_data.config.settings import (
    CREATE_PRETRAINING,
    GuardSettings,
    InstanceSettings,
    MaskSettings,
    MixSettings,
    OutputSettings,
)
from bert_data.config.toml_files import Sources
from bert_data.config.weights import count_passes
from bert_data.engine.job import Job
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.publishing import FileWriter, Written, publish
from bert_data.engine.tasks import Progress
from bert_data.errors import UsageError
from bert_data.filters.holding_out import hold_out
from bert_data.inspection import checks, vocabulary_checks
from bert_data.io import files
from bert_data.io.files import StrPath
from bert_data.io.names import MANIFEST_FILE, MODEL_CONFIG_FILE
from bert_data.readers.finding.listing import Inputs
from bert_data.sampling.masking.weighing import weigh_store
from bert_data.sampling.mixing import Mix, mix_sources
from bert_data.sampling.planning import Split, plan_split
from bert_data.sampling.recipe import Recipe
from bert_data.shards.manifest import ShardManifest, ShardResults, ShardSpec
from bert_data.shards.shard_format import layout_of, shard_format
from bert_data.shards.writing import (
    ShardCounts,
    ShardWriter,
    check_disk_space,
    check_least_space,
    compiling_meanwhile,
    count_shards,
)
from bert_data.store.copying import copy_view
from bert_data.store.source_statistics import EvalCounts, MixCounts, SourceStatistics
from bert_data.store.statistics import Measures, measure_sources
from bert_data.store.token_store import TokenStore, id_type_for
from bert_data.store.view import StoreView
from bert_data.tokenizers.words import WordFinder

# A model's config never has fewer positions than BERT's.
_LEAST_POSITIONS = 512
_SAMPLE_TOKENS = 10_000
# Below this, it is a name here and there in another language's text.
_SEGMENTED_SHARE = 0.02


def create_pretraining(
    inputs: Inputs | None = None,
    vocab: StrPath | None = None,
    output_dir: StrPath | None = None,
    *,
    sources: Sources | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write shuffled, masked pre-training shards, and return their manifest.

    >>> create_pretraining(["corpus.txt"], "vocab/", "out/", dupe_factor=5)  # doctest: +SKIP
    >>> create_pretraining(["store/"], output_dir="out/")  # doctest: +SKIP

    An input is text, or a token store from `encode`, which needs no `vocab`. `sources` stands in
    for `inputs`: a TOML file of `[[source]]` tables, or a list of such dicts. `options` are those
    of `bert-data create-pretraining`, with underscores. `progress` is called with a stage's name,
    its tasks done and its tasks in all.
    """
    options = with_recipe(options)
    arguments = Arguments.of(CREATE_PRETRAINING, options, inputs, output_dir, sources, vocab)
    return CreatePretraining.run(arguments, progress)


ShardFolder = OutputFolder[ShardSpec, ShardResults]


class CreatePretraining(Command[ShardSpec, ShardResults]):
    manifest_name = MANIFEST_FILE
    spec_type, results_type = ShardSpec, ShardResults

    def __init__(self, arguments: Arguments) -> None:
        self.options = options = arguments.options
        self.masks, self.shards = MaskSettings.pick(options), OutputSettings.pick(options)
        self.format = shard_format(self.shards.format)
        self.preprocessing = Preprocessing(arguments)
        self.corpus, self.tokenizer = self.preprocessing.corpus, self.preprocessing.tokenizer
        self.eval_fraction = self.preprocessing.cleaning.eval_fraction
        self.recipe = recipe = Recipe.of(options, self.tokenizer)
        if self.corpus.is_verbatim and recipe.settings.objective != "mlm":
            raise UsageError(
                f"{self.corpus}: with --verbatim there are no sentences to pair",
                "add --objective mlm",
            )

        groups = InstanceSettings, MaskSettings, MixSettings, OutputSettings
        settings = {key: it for group in groups for key, it in asdict(group.pick(options)).items()}
        settings["max_predictions_per_seq"] = self.masks.prediction_cap(recipe.frame.length)
        del settings["mask_weights"]  # Known by its content, as the inputs are.
        self.layout = layout_of(settings)
        weights = recipe.masker.weights_record if recipe.masker else None
        self.spec = ShardSpec(**self.preprocessing.spec_fields(settings), mask_weights=weights)
        self.other_inputs = self.preprocessing.other_inputs

    def write(self, job: Job, output: ShardFolder) -> ShardManifest:
        output.refuse_to_replace([], self.small_files)
        self.check_options()

        id_type = id_type_for(self.tokenizer)
        with compiling_meanwhile(job, self.recipe, id_type, self.layout, self.shards.format):
            clean = self.preprocessing.run(job, self.recipe.words)
            self.check_corpus(clean)
            views = hold_out(job, clean.view, self.eval_fraction)
            mixes, sources = self.mix(job, clean, views)
            self.check_mixes(mixes, sources)
            splits = self.plan(job, output, mixes)

        results = partial(self.summarize, clean, sources, splits)
        return self.write_shards(job, output, splits, clean.side_files, results)

    def mix(
        self, job: Job, clean: CleanCorpus, views: Mapping[str, StoreView]
    ) -> tuple[dict[str, Mix], list[SourceStatistics]]:
        """Each split's mix, and the sources' statistics with their part in it."""
        train, sources = views["train"], clean.sources
        sizes = [train.of_source(number).size for number in range(len(sources))]
        exponent = MixSettings.pick(self.options).mix_exponent
        passes = count_passes([it.tokens for it in sizes], [it.weight for it in sources], exponent)
        by_name = {source.name: count for source, count in zip(sources, passes, strict=True)}
        mix = mix_sources(job, train, by_name, self.recipe.settings.random_seed)
        mixes = {"train": mix}
        held_out: list[Measures] = []
        if "eval" in views:
            mixes["eval"] = Mix.once(views["eval"])
            held_out = measure_sources(job, views["eval"], self.recipe.words, len(sources))

        described = []
        for number, (source, size) in enumerate(zip(sources, sizes, strict=True)):
            counts = MixCounts(
                train_documents=size.documents,
                train_tokens=size.tokens,
                passes=passes[number],
                mixed_tokens=mix.tokens(number),
                left_out_documents=size.documents - mix.view.of_source(number).size.documents,
                eval_documents=source.documents - size.documents,
                eval=EvalCounts.of(held_out[number]) if held_out else msgspec.UNSET,
            )
            described.append(replace(source, mix=counts))
        return mixes, described

    def plan(self, job: Job, output: ShardFolder, mixes: Mapping[str, Mix]) -> list[Split]:
        tokens = self.recipe.settings.dupe_factor * sum(mix.tokens() for mix in mixes.values())
        check_least_space(job, output, tokens, self.recipe.frame.length)
        id_type, separator = id_type_for(self.tokenizer), self.recipe.separator
        stores = {
            name: copy_view(job, f"Copying {name}", mix.view, id_type, separator)
            for name, mix in mixes.items()
        }
        splits = [plan_split(job, name, mixes[name], stores[name], self.recipe) for name in mixes]
        self.check_plan(splits[0])
        return [self.weigh(job, split) for split in splits]

    def weigh(self, job: Job, split: Split) -> Split:
        """The split with its tokens' weights, if there are --mask-weights."""
        masker = self.recipe.masker
        if not (masker and masker.weights_record and split.plan.num_instances):
            return split
        store, has_weights = weigh_store(job, split.store, masker, self.recipe.words)
        if split.name == "train":
            checks.report(self.corpus, checks.check_weights(self.masks, has_weights))
        return dataclasses.replace(split, store=store)

    def write_shards(
        self,
        job: Job,
        output: ShardFolder,
        splits: Sequence[Split],
        side_files: Mapping[str, FileWriter],
        summarize: Callable[[bool, list[Written[ShardCounts]]], ShardResults],
    ) -> ShardManifest:
        # WordPiece drops the spaces between ideographs, and a loader's masks will need them.
        keeps_segmentation = (
            not self.recipe.masker
            and not self.format.holds_only_ids(self.layout)
            and _is_segmented(splits[0].store, self.recipe.words)
        )
        layout = layout_of(self.spec.options(), keeps_segmentation)
        writers = []
        for split in (it for it in splits if it.plan.num_instances):
            bounds = split.plan.cut(count_shards(split, layout, self.shards))
            writers.append(ShardWriter(split, bounds, self.recipe, layout, self.shards.format))
        if self.masks.goes_by_words:
            lengths, predictions, _ = writers[0].sample
            rate, cap = self.masks.masked_lm_prob, layout.max_predictions_per_seq
            checks.report(self.corpus, checks.check_word_masks(lengths, predictions, rate, cap))
        has_room_for_both = check_disk_space(job, output, writers)

        groups = [it.file_group(side_files if it is writers[0] else {}) for it in writers]
        others = output.foreign_names().difference(*(group.names for group in groups))
        checks.report(output.path, checks.check_stray_shards(others))
        small_files = self.small_files | optional_files(output, self.tokenizer)
        indexes = {name: make for writer in writers for name, make in writer.indexes().items()}
        results = partial(summarize, keeps_segmentation)
        return publish(job, output, groups, small_files, results, indexes, has_room_for_both)

    def summarize(
        self,
        clean: CleanCorpus,
        sources: Sequence[SourceStatistics],
        splits: Sequence[Split],
        keeps_segmentation: bool,
        written: list[Written[ShardCounts]],
    ) -> ShardResults:
        shards = [each.counts.record(each.file) for each in written]
        counts = {}
        for split in (it for it in splits if it.plan.num_instances):
            predictions = sum(shard.predictions for shard in shards if shard.split == split.name)
            counts[split.name] = replace(split.counts, predictions=predictions)
        with_instances = []
        for number, source in enumerate(sources):
            assert source.mix
            mix = replace(source.mix, instance_tokens=splits[0].tokens_by_source[number])
            with_instances.append(replace(source, mix=mix))
        return ShardResults(
            num_instances=sum(shard.instances for shard in shards),
            statistics=clean.before_cleaning,
            splits=counts,
            shards=shards,
            sources=with_instances,
            text_files=self.corpus.file_names,
            eval_overlap=clean.eval_overlap,
            keeps_segmentation=keeps_segmentation,
            files=[],
        )

    @cached_property
    def small_files(self) -> dict[str, bytes]:
        tokenizer, positions = self.tokenizer, max(_LEAST_POSITIONS, self.recipe.frame.length)
        model_config = files.to_json(tokenizer.model_config(positions))
        own_limit = tokenizer.model_max_length if tokenizer.configs.model else None
        return tokenizer.to_files(own_limit or positions) | {MODEL_CONFIG_FILE: model_config}

    # Each of these warns, or stops the run.

    def check_options(self) -> None:
        length = self.recipe.frame.length
        checks.report(
            self.tokenizer.name,
            checks.check_model(self.tokenizer, length),
            checks.check_pair_head(self.tokenizer, self.recipe.settings.objective),
        )
        cautions = starmap(checks.Finding, self.format.cautions(self.layout))
        checks.report(f"--format {self.shards.format}", cautions)

    def check_corpus(self, clean: CleanCorpus) -> None:
        statistics, settings = clean.statistics, self.recipe.settings
        limits = GuardSettings.pick(self.options)
        checks.report(
            self.corpus,
            checks.check_lines(statistics, self.corpus.is_verbatim),
            vocabulary_checks.check_stripped_accents(clean.view, self.tokenizer),
            checks.check_documents(statistics, settings.objective, limits, clean.sources),
            self.preprocessing.check_unknown_tokens(clean, limits),
            checks.check_segmentation(statistics, self.masks),
            checks.check_repeats(settings, self.masks),
            checks.check_masked_twice(settings, self.masks),
        )

    def check_mixes(self, mixes: Mapping[str, Mix], sources: Sequence[SourceStatistics]) -> None:
        settings, views = self.recipe.settings, {name: mix.view for name, mix in mixes.items()}
        checks.report(
            self.corpus,
            checks.check_splits(views, self.eval_fraction, settings.objective),
            checks.check_mix(sources, MixSettings.pick(self.options).mix_exponent),
            checks.check_pairing(sources, settings),
        )
        if "eval" in mixes:
            held_out = {it.name: it.mix.eval_documents for it in sources if it.mix}
            checks.report(self.corpus, checks.check_held_out(held_out))

    def check_plan(self, train: Split) -> None:
        settings, frame = self.recipe.settings, self.recipe.frame
        checks.report(self.corpus, checks.check_plan(train.counts, settings.objective))
        padding = 1 - train.counts.tokens / (train.counts.instances * frame.length)
        is_padded = not self.format.holds_only_ids(self.layout)
        lengths, cap = frame.lengths_of(train.plan.sample()), self.layout.max_predictions_per_seq
        checks.report(
            self.corpus,
            checks.check_padding(padding if is_padded else 0, settings.pack),
            checks.check_cap(lengths, self.masks.masked_lm_prob, cap),
        )


def _is_segmented(store: TokenStore, words: WordFinder) -> bool:
    """Whether an even sample of the tokens has words that only the text's spaces showed."""
    text = store.open()
    places = np.arange(0, len(text.ids), 1 + len(text.ids) // _SAMPLE_TOKENS)
    known = text.word_starts[places // 8] >> places % 8 & 1
    return bool(words.hidden_continuations(text.ids[places], known).mean() > _SEGMENTED_SHARE)
