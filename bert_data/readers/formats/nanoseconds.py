"""Arrow's timestamps, times and durations in nanoseconds, as Python values.

Python's own types end at microseconds. pyarrow returns pandas' types where pandas is installed, and
raises or truncates elsewhere. These subclasses compare as their base classes do.
"""

from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any

from bert_data.errors import import_extra

_NANOSECONDS_PER_SECOND = 10**9


class NanosecondDatetime(datetime):
    total_nanoseconds = 0  # since the epoch

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not (remainder := self.total_nanoseconds % 1000):
            return super().isoformat(sep, timespec)
        local_time = datetime.isoformat(self.replace(tzinfo=None), sep, "microseconds")
        utc_offset = super().isoformat(sep, "microseconds").removeprefix(local_time)
        return f"{local_time}{remainder:03}{utc_offset}"


class NanosecondTime(time):
    total_nanoseconds = 0  # since midnight

    def isoformat(self, timespec: str = "auto") -> str:
        if timespec != "auto" or not (remainder := self.total_nanoseconds % 1000):
            return super().isoformat(timespec)
        return f"{super().isoformat('microseconds')}{remainder:03}"


class NanosecondTimedelta(timedelta):
    total_nanoseconds = 0

    def isoformat(self) -> str:
        """Return the ISO 8601 duration in seconds, such as `PT90.000000001S`."""
        seconds, fraction = divmod(abs(self.total_nanoseconds), _NANOSECONDS_PER_SECOND)
        sign = "-" if self.total_nanoseconds < 0 else ""
        return f"{sign}PT{seconds}{f'.{fraction:09}'.rstrip('0').rstrip('.')}S"


NANOSECOND_TYPES = (NanosecondDatetime, NanosecondTime, NanosecondTimedelta)


@cache
def has_nanoseconds(data_type: Any) -> bool:
    """Whether the Arrow type `data_type` has a unit of nanoseconds at any depth."""
    inner_type = getattr(data_type, "value_type", getattr(data_type, "storage_type", None))
    if inner_type is not None:
        return has_nanoseconds(inner_type)
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return getattr(data_type, "unit", None) == "ns" or any(map(has_nanoseconds, children))


def convert_scalar(scalar: Any) -> Any:
    """Return `scalar.as_py()`, but with the types of this module for values in nanoseconds."""
    if not (scalar.is_valid and has_nanoseconds(scalar.type)):
        return scalar.as_py()
    arrow = import_extra("pyarrow", "parquet")
    match scalar:
        case arrow.StructScalar():
            return {name: convert_scalar(child) for name, child in scalar.items()}
        case arrow.MapScalar():
            return [tuple(convert_scalar(entry).values()) for entry in scalar.values]
        case arrow.ListScalar():
            return list(map(convert_scalar, scalar.values))
        case arrow.TimestampScalar():
            value: Any = _create_datetime(scalar.value // 1000, scalar.type.tz)
        case arrow.Time64Scalar():
            clock = _create_datetime(scalar.value // 1000, None)
            value = NanosecondTime(clock.hour, clock.minute, clock.second, clock.microsecond)
        case arrow.DurationScalar():
            value = NanosecondTimedelta(microseconds=scalar.value // 1000)
        case _:  # a dictionary, a union or an extension type
            return convert_scalar(scalar.value)
    value.total_nanoseconds = scalar.value
    return value


def _create_datetime(microseconds: int, zone_name: str | None) -> NanosecondDatetime:
    naive = NanosecondDatetime(1970, 1, 1) + timedelta(microseconds=microseconds)
    return naive.replace(tzinfo=UTC).astimezone(_get_zone(zone_name)) if zone_name else naive


@cache
def _get_zone(name: str) -> tzinfo:
    """Resolve `name` as pyarrow does for other units. It may be an offset, such as +09:00."""
    arrow = import_extra("pyarrow", "parquet")
    return arrow.scalar(0, arrow.timestamp("s", name)).as_py().tzinfo
