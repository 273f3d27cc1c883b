"""From stores and options, or from a run's TOML file, to a `Stream`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bert_data.config.phases import ENCODE_TABLE, Run, read_phases
from bert_data.config.toml_files import SOURCE_TABLE
from bert_data.config.weights import Weight
from bert_data.errors import BertDataError, UsageError, suggest
from bert_data.io import files
from bert_data.readers.finding.listing import Inputs, as_paths
from bert_data.readers.text_files import name_inputs
from bert_data.sampling.stream.rows import Stream
from bert_data.sampling.stream.stores import Stores
from bert_data.store.saved import SavedStore
from bert_data.store.saved_inputs import find_stores


def is_run_file(paths: Sequence[str]) -> bool:
    return len(paths) == 1 and paths[0].lower().endswith(".toml") and not os.path.isdir(paths[0])


def find_run(inputs: Inputs) -> Run:
    """The run of a TOML file, or one with no options over some stores."""
    paths = as_paths(inputs)
    return Run.read(paths[0]) if is_run_file(paths) else Run(paths)


def find_stream(
    inputs: Inputs, options: Mapping[str, Any], phases: Sequence[Mapping[str, Any]] | None = None
) -> Stream:
    """The stream of some stores, or of a run's file. `options` and `phases` win over the file's."""
    return open_run(find_run(inputs).with_options(options, phases))


def open_run(run: Run) -> Stream:
    name = run.path or name_inputs(run.inputs)
    try:
        phases = read_phases(run.defaults, run.phases)
    except UsageError as error:
        raise error.within(run.path) if run.path else error from None
    if run.inputs_table == ENCODE_TABLE and not files.exists(run.inputs[0]):
        raise BertDataError(
            f"{run.inputs[0]}: is not made yet", f"run `bert-data run {name}` first"
        )
    stores = _open_stores(run.inputs)
    if run.store_hashes not in (None, stores.hashes):
        raise BertDataError(
            f"{name}: its stores have changed since it was written, so the rows would be others",
            "point inputs at the stores as they were, or take out store_hashes to use these",
        )
    return Stream(name, stores, phases, weights=_weights(run, stores), start=run.start)


def pin_stores(run: Run, stores: Stores) -> Run:
    """The run with its stores' folders in place of any glob, and with their hashes."""
    return replace(run, inputs=[it.folder for it in stores.saved], store_hashes=stores.hashes)


def _weights(run: Run, stores: Stores) -> dict[str, Weight]:
    """Those of the run's `[[source]]` tables, by name."""
    known = [source.name for store in stores.saved for source in store.results.sources]
    weights = {table["name"]: Weight.of(table) for table in run.sources}
    for name in (name for name in weights if name not in known):
        raise UsageError(f"{run.path}: its stores have no source {name!r}", suggest(name, known))
    # Shards of the same tables would leave such a source out, and a stream reads whole stores.
    for name in (it for it in known if it not in weights and run.inputs_table == SOURCE_TABLE):
        raise UsageError(
            f"{run.path}: its stores have a source {name!r}, which no [[source]] table names",
            "add one; to train on none of it, also set shares in [stream] that leave it out",
        )
    return weights


def _open_stores(paths: Sequence[str]) -> Stores:
    found: dict[str, SavedStore] = {}
    for path in paths:
        if not (stores := find_stores(path)):
            cause = "is not a token store" if files.exists(path) else "no such folder"
            raise BertDataError(f"{path}: {cause}", "make a store with `bert-data encode`")
        for store in stores:
            found.setdefault(files.canonical(store.folder), store)
    return Stores(list(found.values()))
