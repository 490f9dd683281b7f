"""Models and results as versioned JSON. docs/saving.md gives the format."""

import datetime
import decimal
import math
from typing import Any

import numpy as np

from .errors import DataError

VERSION = 1


class Saveable:
    def _saved(self) -> tuple[str, tuple[Any, ...]]:
        """The name under which it is loaded, and the arguments that build it."""
        raise NotImplementedError

    def to_json(self) -> str:
        """Text that ``lk.from_json`` reads back, bit for bit. It holds no data and no code.

        >>> lk.from_json(lk.Normal(mu=lk.Laplace(0, 1)).to_json())
        Normal(mu=Laplace(loc=0.0, scale=1.0))
        """
        import json

        value = json.dumps(_encoded(self), allow_nan=False, separators=(",", ":"))
        return f'{{"format":"likeliest","version":{VERSION},"checksum":{checksum(value)},"value":{value}}}'


def checksum(text: str) -> int:
    """Of JSON text, whatever its spacing, its order of keys and its way of writing numbers."""
    import json
    import zlib

    return zlib.crc32(json.dumps(json.loads(text, parse_int=float), sort_keys=True).encode())


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else "-" * (math.copysign(1, value) < 0) + repr(abs(value))


def _array(array: Any) -> dict[str, Any]:
    kind, flat = array.dtype.kind, array.ravel()
    name = kind if kind in "US" else array.dtype.name
    if kind in "mM":
        values = flat.astype(np.int64).tolist()
    elif kind == "S":
        values = [value.decode("latin-1") for value in flat.tolist()]
    elif kind == "f" and array.itemsize <= 8:
        values = flat.tolist() if np.isfinite(flat).all() else list(map(_number, flat.tolist()))
    elif kind in "biuU":
        values = flat.tolist()
    else:
        name, values = "object", list(map(_encoded, flat))
    return {"type": "array", "dtype": name, "shape": array.shape, "values": values}


def _tagged(name: str, *arguments: Any) -> dict[str, Any]:
    return {"type": name, "args": [_encoded(argument) for argument in arguments]}


def _encoded(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _tagged("float", _number(value))
    if isinstance(value, Saveable):
        name, arguments = value._saved()
        return _tagged(name, *arguments)
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _tagged("scalar", np.array(value))
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return _encoded(value.item())
    if isinstance(value, list):
        return list(map(_encoded, value))
    if isinstance(value, tuple):
        return _tagged("tuple", list(value))
    if isinstance(value, frozenset):
        return _tagged("frozenset", sorted(value, key=repr))
    if isinstance(value, dict):
        return _tagged("dict", [list(pair) for pair in value.items()])
    return _label(value)


def _label(value: Any) -> Any:
    import fractions
    import uuid

    if value is ...:
        return _tagged("empty")
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        if getattr(value, "tzinfo", None) is None:
            return _encoded(value.to_numpy())
    elif isinstance(value, datetime.datetime):
        return _tagged("datetime", value.isoformat(), getattr(value.tzinfo, "key", None))
    elif isinstance(value, datetime.date | datetime.time):
        return _tagged("date" if isinstance(value, datetime.date) else "time", value.isoformat())
    elif isinstance(value, datetime.timedelta):
        return _tagged("timedelta", value.days, value.seconds, value.microseconds)
    elif isinstance(value, decimal.Decimal | uuid.UUID):
        return _tagged("uuid" if isinstance(value, uuid.UUID) else "decimal", str(value))
    elif isinstance(value, fractions.Fraction):
        return _tagged("fraction", value.numerator, value.denominator)
    elif isinstance(value, complex):
        return _tagged("complex", value.real, value.imag)
    elif isinstance(value, bytes):
        return _tagged("bytes", value.hex())
    raise DataError(
        f"{value!r} cannot be saved as JSON, which holds no code and only the standard kinds of label; "
        "pickle it instead"
    )
