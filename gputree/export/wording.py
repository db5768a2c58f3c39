"""Names, numbers, dates and categories as a person reads them."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from gputree.columns.column import Column
from gputree.record import Record

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECONDS = {"d": 86_400_000_000, "h": 3_600_000_000, "min": 60_000_000}


def column_names(record: Record) -> list[str]:
    return [f"feature_{i}" if column.name is None else column.name for i, column in enumerate(record.columns)]


def printable(text: str) -> str:
    """The text on one line, with line breaks and terminal controls shown as escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def exact_number(value: float) -> str:
    """The fewest digits that read back as the same float64."""
    return repr(float(value) + 0.0).removesuffix(".0")


def statistic(value: float, decimals: int | None = None) -> str:
    """A mean, weight or impurity: four significant digits and all whole ones, unless told otherwise."""
    if decimals is not None:
        return f"{value:.{decimals}f}"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is so."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def category(value: Any) -> str:
    """A category, quoted where it could be taken for part of the sentence around it."""
    if not isinstance(value, str):
        return str(value)
    plain = value and value == value.strip() and value.isprintable()
    return value if plain and not re.search(r"""[,{}"']|\b(and|or|missing)\b""", value) else repr(value)


def quantity(value: float, column: Column) -> str:
    """A number, date or duration, exactly. Dates and durations are cut to whole microseconds."""
    if math.isfinite(value) and column.kind == "datetime":
        return _date(math.floor(value), column.time_zone)
    if math.isfinite(value) and column.kind == "duration":
        return _duration(math.floor(value))
    return exact_number(value)


def _date(microseconds: int, zone: str | None) -> str:
    try:
        moment = (EPOCH + timedelta(microseconds=microseconds)).astimezone(_zone(zone))
    except OverflowError:
        # Python's dates end at the years 1 and 9999; NumPy's in seconds reach far beyond.
        seconds, fraction = divmod(microseconds, 10**6)
        if abs(seconds) >= 2**63:
            return f"{microseconds} microseconds from 1970"
        text = str(np.datetime64(seconds, "s")).replace("T", " ") + f".{fraction:06d}".rstrip(".0")
        return text if zone is None else text + "+00:00"
    text = moment.isoformat(" ", "microseconds")
    clock, offset = text[:26].rstrip("0").removesuffix(".").removesuffix(":00"), text[26:]
    return clock if zone is None else clock + offset


def _zone(name: str | None) -> tzinfo:
    """The offset is printed with the date, so a zone that this machine lacks is still true in UTC."""
    if name is None:
        return UTC
    try:
        if re.fullmatch(r"(UTC)?[+-]\d\d:\d\d", name):
            return datetime.strptime(name[-6:], "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return UTC


def _duration(microseconds: int) -> str:
    rest, parts = abs(microseconds), []
    for unit, size in MICROSECONDS.items():
        whole, rest = divmod(rest, size)
        if whole:
            parts.append(f"{whole}{unit}")
    if rest or not parts:
        parts.append(f"{rest // 10**6}" + f".{rest % 10**6:06d}".rstrip(".0") + "s")
    text = " ".join(parts)
    if microseconds >= 0:
        return text
    return f"-({text})" if len(parts) > 1 else f"-{text}"
