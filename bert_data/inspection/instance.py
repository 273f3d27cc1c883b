"""One training instance, decoded."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bert_data.arrays import Array
from bert_data.display import counted
from bert_data.inspection.instance_html import instances_as_html
from bert_data.inspection.instance_view import Prediction, ShownInstance
from bert_data.inspection.markup import styled
from bert_data.inspection.origins import Origin
from bert_data.inspection.running_text import Piece, Span, Token, running_text
from bert_data.sampling.batch import LABEL, SEQUENCE_IDS, WEIGHTS, Batch, predicted, true_ids
from bert_data.shards.decoder import Decoder
from bert_data.tokenizers.wordpiece.plain import CONTINUATION


class Instance(Mapping[str, Array]):
    """Maps BERT's feature names to the record's padded arrays, and decodes them on request.

    >>> instance["input_ids"], instance.tokens, instance.predictions  # doctest: +SKIP
    """

    def __init__(
        self,
        batch: Mapping[str, Array],
        row: int,
        decoder: Decoder,
        index: int,
        origins_of: Callable[[int], list[Origin]],
    ) -> None:
        self._batch = batch
        self._row = row
        self._decoder = decoder
        self._index = index
        self._origins_of = origins_of

    def __getitem__(self, name: str) -> Array:
        return self._batch[name][self._row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch)

    def __len__(self) -> int:
        return len(self._batch)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping) or self.keys() != other.keys():
            return False
        return all(np.array_equal(self[name], other[name]) for name in self)

    @property
    def tokens(self) -> list[str]:
        """What the model sees, without the padding."""
        shown = {each.position: each.token for each in self.predictions}
        return [shown.get(position, token) for position, token in enumerate(self.true_tokens)]

    @property
    def true_tokens(self) -> list[str]:
        """The tokens with the masks undone."""
        return self._decoded[: self._length]

    @property
    def predictions(self) -> list[Prediction]:
        _, positions, ids = predicted(self._as_batch)
        return list(map(self._prediction, positions.tolist(), ids.tolist()))

    @property
    def label(self) -> str | None:
        """The pair's label in words, such as "random next". None if there is no pair."""
        names = self._decoder.label_names
        return names[bool(self[LABEL][0])] if names else None

    @property
    def phase(self) -> int | None:
        """The number of its phase in a stream, from 1. None for shards and eval sets."""
        return self._decoder.phase_number

    @cached_property
    def origins(self) -> list[Origin]:
        """The source, file and line of each document that the instance has text from.

        The list is empty for shards that have no origins files.
        """
        return self._origins_of(self._index)

    def to_dict(self) -> dict[str, Any]:
        """The features and their decoding, as plain values."""
        return {
            "index": self._index,
            "phase": self.phase,
            "tokens": self.tokens,
            "predictions": [each._asdict() for each in self.predictions],
            "label": self.label,
            "origins": [each._asdict() for each in self.origins],
            **{name: array.tolist() for name, array in self.items()},
        }

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return styled(instances_as_html([("", self._shown())]))

    def _as_tokens(self) -> str:
        """The instance with its segments as lists of `tokens`, for `inspect --tokens`."""
        by_position = {each.position: each for each in self.predictions}
        tokens = [by_position.get(at, token) for at, token in enumerate(self.true_tokens)]
        # The last bytes of a character have nothing more to show, unless they are predicted.
        segments = {
            name: [tokens[at] for at in positions if tokens[at] != CONTINUATION]
            for name, positions in self._segment_positions().items()
        }
        return self._shown().as_tokens(segments)

    def _shown(self) -> ShownInstance:
        padding = len(self["input_ids"]) - self._length
        counts = f"{counted(self._length, 'token')}, {padding} padding"
        if SEQUENCE_IDS in self:
            counts = f"{counted(int(self[SEQUENCE_IDS].max()), 'sequence')}, {counts}"
        if self.phase:
            counts = f"phase {self.phase}, {counts}"
        if WEIGHTS in self:
            counts += f", {len(self.predictions)} predicted"
        label_value = int(self[LABEL][0]) if self.label else None
        origins = [*map(str, dict.fromkeys(self.origins))]
        return ShownInstance(self.label, label_value, counts, self._segments(), padding, origins)

    @property
    def _length(self) -> int:
        return int(np.count_nonzero(self["input_mask"]))

    @property
    def _as_batch(self) -> Batch:
        return {name: array[None] for name, array in self.items()}

    @cached_property
    def _decoded(self) -> list[str]:
        return self._decoder.readable(true_ids(self._as_batch)[0].tolist())

    def _prediction(self, position: int, true_id: int) -> Prediction:
        seen_id = int(self["input_ids"][position])
        true_token = self._decoded[position]
        if true_token == CONTINUATION:
            [true_token] = self._decoder.readable([true_id])
        if seen_id == true_id:
            return Prediction(position, "kept", true_token, true_token)
        [seen] = self._decoder.readable([seen_id])
        is_masked = seen_id == self._decoder.special_ids.mask
        return Prediction(position, "masked" if is_masked else "random", seen, true_token)

    def _segments(self) -> dict[str, list[Span]]:
        """The running text of each segment."""
        tokenizer = self._decoder.tokenizer
        kinds = {each.position: each.kind for each in self.predictions}
        ids = np.stack([true_ids(self._as_batch)[0], self["input_ids"]], axis=1)[: self._length]
        tokens = [
            Token(Piece.of(true, tokenizer), Piece.of(seen, tokenizer), kinds.get(position))
            for position, (true, seen) in enumerate(ids.tolist())
        ]
        return {
            name: running_text([tokens[at] for at in positions], tokenizer)
            for name, positions in self._segment_positions().items()
        }

    def _segment_positions(self) -> dict[str, list[int]]:
        """The positions in each segment, without the padding."""
        segments: dict[str, list[int]] = {}
        for position, name in enumerate(self._segment_names()[: self._length]):
            segments.setdefault(name, []).append(position)
        return segments

    def _segment_names(self) -> list[str]:
        """For each position, A or B, or the number of its sequence."""
        if SEQUENCE_IDS in self:
            return [*map(str, self[SEQUENCE_IDS].tolist())]
        return ["B" if it else "A" for it in self._decoder.second_segments(self._as_batch)[0]]
