"""Read what `train` stored in release 0.3.0."""

import os
from dataclasses import replace
from typing import Any

from bert_data.config.phases import Run
from bert_data.io.names import TRAIN_STREAM_FILE
from bert_data.sampling.stream.opening import open_run
from bert_data.sampling.stream.stores import Stores
from bert_data.training.checkpoints import list_checkpoint_steps
from bert_data.training.data_state import SourcePosition, list_source_positions
from bert_data.training.model_files import list_model_files


def migrate_run_record(record: dict[str, Any], directory: str) -> dict[str, Any]:
    """Add the lists of files to a `train_run.json` that has none.

    Release 0.3.0 started only in a directory with no model and no checkpoint, so these are its own.
    """
    if "checkpoint_steps" in record:
        return record
    steps, names = list_checkpoint_steps(directory), list_model_files(directory)
    return record | {"checkpoint_steps": steps, "model_files": names}


def recover_source_positions(model: str, row: int, stores: Stores) -> list[SourcePosition] | None:
    """Compute the positions that a `data_state.json` lacks, from its run's `train_stream.toml`.

    `model` is the run's directory or a checkpoint in it. Returns None if there is no such file, or
    if the run had a store that is not among `stores`.
    """
    directories = (model, os.path.join(model, os.pardir))
    paths = (os.path.join(directory, TRAIN_STREAM_FILE) for directory in directories)
    if not (path := next(filter(os.path.exists, paths), None)):
        return None
    run = Run.read(path)
    path_by_hash = dict(zip(stores.hashes, (store.folder for store in stores.saved), strict=True))
    hashes = run.store_hashes
    if not isinstance(hashes, list) or not path_by_hash.keys() >= set(hashes):
        return None
    stream = open_run(replace(run, inputs=[path_by_hash[store_hash] for store_hash in hashes]))
    return list_source_positions(stream, row)
