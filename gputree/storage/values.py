"""Plain Python and NumPy values as JSON. What JSON lacks becomes an object with one key, its tag."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.storage.checks import require

# Containers nest a few levels in any parameter. The cap ends one that contains itself.
MAX_NESTING = 32
SEQUENCES: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def encode(value: Any, arrays: list[Array], nesting: int = 0) -> Any:
    """The JSON form of a value. Arrays are appended to `arrays`, and stand in the form by number."""
    if nesting > MAX_NESTING:
        raise TypeError("it is nested too deeply")

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, nesting + 1) for item in items]

    if isinstance(value, np.generic) and not isinstance(value, str | bytes):
        arrays.append(np.asarray(value))
        return {"scalar": len(arrays) - 1}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, list | range):
        return each(value)
    if type(value) in SEQUENCES.values():
        return {type(value).__name__: each(value)}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            return {"random_state": encode(state, arrays, nesting + 1)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "OT":
            return {"objects" if array.dtype == object else "strings": [list(array.shape), each(array.flat)]}
        if not array.dtype.hasobject:
            arrays.append(array)
            return {"array": len(arrays) - 1}
    raise TypeError(f"the type {type(value).__name__} is not plain data")


def decode(form: Any, take_array: Callable[[int], Array], nesting: int = 0) -> Any:
    if not isinstance(form, list | dict):
        return form
    require(nesting <= MAX_NESTING, "a value is nested too deeply")

    def each(items: Any) -> list[Any]:
        return [decode(item, take_array, nesting + 1) for item in items]

    if isinstance(form, list):
        return each(form)
    ((tag, content),) = form.items()
    match tag:
        case "float":
            return float(content)
        case "bytes":
            return bytes.fromhex(content)
        case "array":
            return take_array(content)
        case "scalar":
            return take_array(content)[()]
        case "dict":
            return dict(each(pair) for pair in content)
        case "objects" | "strings":
            shape, items = content
            array = np.fromiter(each(items), object).reshape(shape)
            return array if tag == "objects" else array.astype(np.dtypes.StringDType())
        case "random_state":
            state = decode(content, take_array, nesting + 1)
            # NumPy takes the position on trust, and reads memory at it.
            require(
                0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624, "a random state is invalid"
            )
            generator = np.random.RandomState()
            generator.set_state(state)
            return generator
    require(tag in SEQUENCES, f"a value has the unknown tag {tag!r}")
    return SEQUENCES[tag](each(content))
