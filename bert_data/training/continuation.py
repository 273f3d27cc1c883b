"""Keep a new run from repeating the rows that its initial model was trained on."""

import logging
import os
from collections.abc import Sequence

from bert_data.config.phases import ConsumedRows, parse_start
from bert_data.sampling.stream.rows import Stream
from bert_data.training.data_state import (
    SHUFFLE_SEED_KEY,
    STATE_FILE,
    STORE_HASHES_KEY,
    DataState,
)
from bert_data.training.migrations import recover_source_positions
from bert_data.training.model_files import find_model_file
from bert_data.training.models import report_loading_errors

_log = logging.getLogger(__name__)


def read_model_state(model: str) -> DataState | None:
    """Read the `data_state.json` of `model`, a Hub name or a directory, if it has one."""
    with report_loading_errors(model):
        path = find_model_file(model, STATE_FILE)
    return DataState.read(os.path.dirname(path)) if path else None


def find_stream_start(model: str, stream: Stream) -> Sequence[ConsumedRows]:
    """Return the `start` at which `stream` continues each source that `model` was trained on.

    A source is the same if it has the same name, in the same stores. Others keep `stream.start`.
    """
    state = read_model_state(model)
    if not state:
        return stream.start
    positions, store_hashes = state.positions, state.made_from.get(STORE_HASHES_KEY, ())
    if positions is None and state.row and set(store_hashes) & set(stream.stores.hashes):
        positions = recover_source_positions(model, state.row, stream.stores)
        if positions is None:
            _log.warning(
                f"{model}: was trained on a store of this data, but its position there is unknown, "
                "so rows may repeat; give another --random-seed"
            )
    continued = [
        consumed
        for position in positions or ()
        if position.store_hashes == stream.stores.list_source_hashes(position.source)
        for consumed in parse_start(position.consumed_rows)
    ]
    continued_sources = {consumed.source for consumed in continued}
    others = [consumed for consumed in stream.start if consumed.source not in continued_sources]
    return [*continued, *others]


def find_next_shuffle_seed(model: str) -> int | None:
    """Return a seed that `model`'s runs are unlikely to have had. None if it records no run."""
    state = read_model_state(model)
    return state.made_from.get(SHUFFLE_SEED_KEY, state.row or 0) + 1 if state else None
