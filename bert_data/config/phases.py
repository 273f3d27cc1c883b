"""A stream's phases: the options of each, from keywords or from `[stream]` and `[[phase]]`."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from bert_data.config.options import check_options, option_names
from bert_data.config.settings import InstanceSettings, MaskSettings, MixSettings, PhaseSettings
from bert_data.config.toml_files import (
    SOURCE_TABLE,
    check_tables,
    format_table,
    locate,
    locate_all,
    read_toml,
)
from bert_data.config.weights import SHARES_TOLERANCE, Weight
from bert_data.errors import UsageError, suggest
from bert_data.io import files

STREAM_TABLE, PHASE_TABLE, ENCODE_TABLE = "stream", "phase", "encode"

_GROUPS = PhaseSettings, InstanceSettings, MaskSettings, MixSettings
STREAM_OPTIONS = [name for name in (*option_names(_GROUPS), "shares") if name != "dupe_factor"]
# These decide which features a row has, or what its draws are, so all phases have them alike.
_FOR_ALL_PHASES = "objective", "pack", "cross_documents", "random_seed", "random_next_from"


@dataclass(frozen=True)
class Phase:
    """The checked options of one phase."""

    tokens: float | None  # None is about one pass
    batch_size: int | None
    instances: InstanceSettings
    masks: MaskSettings  # with the higher of the two rates
    rates: tuple[float, float]  # `masked_lm_prob` at its first row and at its last
    mix_exponent: float
    shares: Mapping[str, float] | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        options = dict(options)
        _refuse_unknown(options)
        shares = _checked_shares(options.pop("shares", None))
        rates = options.get("masked_lm_prob", MaskSettings.masked_lm_prob)
        first, last = (MaskSettings(masked_lm_prob=it).masked_lm_prob for it in _as_two(rates))
        options["masked_lm_prob"] = max(first, last)
        is_mlm = options.setdefault("objective", "mlm") == "mlm"
        options.setdefault("pack", is_mlm and not options.get("cross_documents"))
        check_options(options, _GROUPS)
        own, exponent = PhaseSettings.pick(options), MixSettings.pick(options).mix_exponent
        instances, masks = InstanceSettings.pick(options), MaskSettings.pick(options)
        if shares and exponent != 1:
            raise UsageError("shares and mix_exponent both set the mix", "leave one of them out")
        if own.tokens is not None and own.tokens < instances.max_seq_length:
            raise UsageError(
                f"tokens is {own.tokens:g}, too few for a row of {instances.max_seq_length}",
                "give the tokens to train on, such as 2e9",
            )
        return cls(own.tokens, own.batch_size, instances, masks, (first, last), exponent, shares)

    def for_eval(self, source: str) -> Self:
        """One pass over one source, at the masking rate that this phase starts with."""
        rate = self.rates[0]
        masks = replace(self.masks, masked_lm_prob=rate)
        return replace(self, tokens=None, masks=masks, rates=(rate, rate), shares={source: 1.0})


@dataclass(frozen=True)
class ConsumedRows:
    """A count of one source's rows that an earlier run read, with the settings that shaped them.

    A list of these, oldest first, is a stream's `start`: each source continues after its rows.
    """

    source: str
    row_count: int
    instances: InstanceSettings

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        options = dict(table)
        source, row_count = options.pop("source", None), options.pop("rows", None)
        if not isinstance(source, str) or type(row_count) is not int or row_count < 0:
            raise UsageError(
                f"start has source = {source!r} and rows = {row_count!r}",
                'give a name and a count, as in { source = "wiki", rows = 1000 }',
            )
        check_options(options, (InstanceSettings,))
        return cls(source, row_count, Phase.of(options).instances)

    def to_table(self) -> dict[str, Any]:
        options = asdict(self.instances)
        del options["dupe_factor"]
        return {"source": self.source, "rows": self.row_count} | options


def parse_start(tables: object) -> list[ConsumedRows]:
    """Validate the `start` of a `[stream]` table or of a checkpoint."""
    if not isinstance(tables, list) or not all(isinstance(table, Mapping) for table in tables):
        raise UsageError(
            f"start must be a list of tables, not {tables!r}",
            'write it as in [{ source = "wiki", rows = 1000 }]',
        )
    return [ConsumedRows.from_table(table) for table in tables]


def read_phases(defaults: Mapping[str, Any], tables: object = None) -> list[Phase]:
    """The phases of these tables, each on top of the defaults. With none, there is one."""
    if tables is None:
        return [Phase.of(defaults)]
    _refuse_unknown(defaults)
    phases = []
    for number, table in enumerate(_checked_tables(tables), 1):
        try:
            for name in (name for name in _FOR_ALL_PHASES if name in table):
                raise UsageError(f"{name} holds for all phases", "set it for the whole stream")
            phases.append(Phase.of(_on_top_of(defaults, table)))
        except UsageError as error:
            raise error.within(f"phase {number}") from error
    if len({phase.masks.masking == "none" for phase in phases}) > 1:
        raise UsageError("only some phases are masked", 'set masking = "none" for all, or for none')
    return phases


@dataclass(frozen=True)
class Run:
    """A stream's stores and options, as a TOML file has them. Paths are from the current folder."""

    inputs: Sequence[str]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of every phase
    phases: Sequence[Mapping[str, Any]] | None = None
    sources: Sequence[Mapping[str, Any]] = ()  # its `[[source]]` tables
    store_hashes: object = None  # those that the stores must have, if the file says
    path: str | None = None  # of the file, if it comes from one
    inputs_table: str = STREAM_TABLE  # the one that names the stores: this, `encode` or `source`
    start: Sequence[ConsumedRows] = ()

    @classmethod
    def read(cls, path: str) -> Self:
        content, base = read_toml(path), os.path.dirname(path)
        defaults, phases = content.get(STREAM_TABLE), content.get(PHASE_TABLE)
        if not isinstance(defaults, dict):
            raise UsageError(
                f"{path}: has no [stream] table",
                'add one, with inputs = ["store/"], or name a folder of shards instead',
            )
        sources = check_tables(content[SOURCE_TABLE], path, base) if SOURCE_TABLE in content else []
        encode = content.get(ENCODE_TABLE)
        made = encode.get("output_dir") if isinstance(encode, dict) else None
        try:
            for table in defaults, *(() if phases is None else _checked_tables(phases)):
                if "mask_weights" in table:
                    table["mask_weights"] = locate("mask_weights", table["mask_weights"], base)
            if "inputs" in defaults:
                named_by, inputs = STREAM_TABLE, locate_all("inputs", defaults.pop("inputs"), base)
            elif made is not None:
                named_by, inputs = ENCODE_TABLE, [locate("output_dir", made, base)]
            else:
                named_by, inputs = SOURCE_TABLE, [it for table in sources for it in table["inputs"]]
            if not inputs:
                raise UsageError("[stream] has no inputs", 'add inputs = ["store/"]')
            start = parse_start(defaults.pop("start", []))
        except UsageError as error:
            raise error.within(path) from error
        hashes = defaults.pop("store_hashes", None)
        return cls(inputs, defaults, phases, sources, hashes, path, named_by, start)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """The run with these options, where it does not set them."""
        return replace(self, defaults=_on_top_of(defaults, self.defaults))

    def with_options(
        self, options: Mapping[str, Any], phases: Sequence[Mapping[str, Any]] | None = None
    ) -> Self:
        """The run with `options` on top of its `[stream]`, and `phases` in place of its own."""
        for name in options if phases is None and self.phases else ():
            if all(name in table or name in _replaced_by(table) for table in self.phases or ()):
                raise UsageError(
                    f"{self.path}: every phase overrides {name}, so giving it has no effect",
                    "leave it out, or change the phases in the file",
                )
        defaults = _on_top_of(self.defaults, options)
        return replace(self, defaults=defaults, phases=self.phases if phases is None else phases)

    def split_phase(
        self, index: int, first_options: Mapping[str, Any], second_options: Mapping[str, Any]
    ) -> Self:
        """Replace the phase at `index` by two copies, with these options on top."""
        phases = list(self.phases or [{}])
        phase = phases[index]
        phases[index : index + 1] = {**phase, **first_options}, {**phase, **second_options}
        return replace(self, phases=phases)

    def to_toml(self) -> str:
        """A file that gives the same run from any folder."""
        inputs = {"inputs": list(map(files.canonical, self.inputs))}
        hashes = {"store_hashes": self.store_hashes}
        start = {"start": [consumed.to_table() for consumed in self.start] or None}
        weights = ({key: it.get(key) for key in ("name", *Weight._fields)} for it in self.sources)
        tables = [
            format_table(
                f"[{STREAM_TABLE}]", inputs | hashes | _with_full_paths(self.defaults) | start
            ),
            *(format_table(f"[[{PHASE_TABLE}]]", _with_full_paths(it)) for it in self.phases or ()),
            *(format_table(f"[[{SOURCE_TABLE}]]", it | inputs) for it in weights),
        ]
        return "\n".join(tables)


def _with_full_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    path = options.get("mask_weights")
    return {**options, "mask_weights": path and files.canonical(path)}


def _checked_tables(tables: object) -> Sequence[Any]:
    if not (
        tables and isinstance(tables, list | tuple) and all(isinstance(t, Mapping) for t in tables)
    ):
        raise UsageError(
            "phases is not a list of phases",
            "start each with [[phase]], in double brackets, or in Python pass a list of dicts",
        )
    return tables


def _on_top_of(defaults: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    replaced = _replaced_by(table)
    return {name: defaults[name] for name in defaults if name not in replaced} | dict(table)


def _replaced_by(table: Mapping[str, Any]) -> list[str]:
    """The options that give way to a table's own mix, or to its kind of masking."""
    replaced = ["shares", "mix_exponent"] if table.keys() & {"shares", "mix_exponent"} else []
    if table.get("masking", "span") != "span":
        replaced += ["span_end_prob", "max_span_words"]
    return replaced


def _refuse_unknown(options: Mapping[str, Any]) -> None:
    if "dupe_factor" in options:
        raise UsageError("a stream has no dupe_factor", "give its length as tokens, such as 2e9")
    if "eval_fraction" in options:
        raise UsageError("a stream holds out what its store does", "give eval_fraction to `encode`")
    for name in (name for name in options if name not in STREAM_OPTIONS):
        raise UsageError(f"unknown option {name!r}", suggest(str(name), STREAM_OPTIONS))


def _as_two(rates: Any) -> Sequence[Any]:
    if not isinstance(rates, list | tuple):
        return rates, rates
    if len(rates) != 2:
        raise UsageError(
            f"masked_lm_prob has {len(rates)} numbers",
            "give one, or its first and last, as in [0.3, 0.15]",
        )
    return rates


def _checked_shares(shares: object) -> dict[str, float] | None:
    if shares is None:
        return None
    if not isinstance(shares, Mapping) or not all(
        isinstance(it, numbers.Real) and not isinstance(it, bool) and 0 <= float(it) <= 1
        for it in shares.values()
    ):
        raise UsageError(
            f"shares must give each source a number from 0 to 1, not {shares!r}",
            "write them as in { wiki = 0.7, reviews = 0.3 }",
        )
    total = math.fsum(shares.values())
    if abs(total - 1) > SHARES_TOLERANCE:
        raise UsageError(
            f"shares add up to {total:g}", "make that 1; a source that they leave out gets none"
        )
    return {str(name): share / total for name, share in shares.items()}
