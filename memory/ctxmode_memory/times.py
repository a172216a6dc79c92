"""Times are aware datetimes outside the store, and microseconds since 1970 inside it."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from ctxmode_memory.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError) as error:
        raise InputError(f"Unknown timezone {name!r}. Use an IANA name, such as 'Asia/Shanghai'.") from error


def read_time(value: object, zone: tzinfo, what: str = "time") -> datetime:
    """A datetime or ISO text as an aware datetime. One without a zone is in `zone`."""
    try:
        time = datetime.fromisoformat(value.strip().upper()) if isinstance(value, str) else value
    except ValueError:
        time = None
    # The first and last years would overflow on their way to another zone.
    if not isinstance(time, datetime) or not 1 < time.year < 9999:
        raise InputError(f"Cannot read {what} {value!r:.80}. Give a datetime or ISO text, such as '2025-03-05T14:30'.")
    return time.replace(tzinfo=zone) if time.utcoffset() is None else time


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // MICROSECOND


def from_micros(micros: int, zone: tzinfo) -> datetime:
    return (_EPOCH + micros * MICROSECOND).astimezone(zone)
