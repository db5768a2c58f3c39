"""Python values to kernel arguments of exactly the declared types. CuPy itself checks none of this."""

import operator
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gputree.arrays import Array
from gputree.backends.cuda.device import is_on_current_device
from gputree.backends.cuda.sources import Declaration, Source

Converter = Callable[[Any], Any]


class Constant(dict[str, Any]):
    """A struct whose fields never change, so that it is checked and packed once for all its launches."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(fields)
        self.packed: dict[tuple[Any, ...], Array] = {}


def converter(source: Source, parameter: Declaration) -> Converter:
    convert = _member_converter(source, parameter)
    if parameter.is_pointer or parameter.type not in source.struct_names:
        return convert
    dtype = source.dtype(parameter.type)
    plain_bytes = np.dtype((np.void, dtype.itemsize))

    def pack(value: Any) -> Array:
        # CuPy passes a NumPy array of one element by value, and is slow over a dtype with fields.
        return np.array([convert(value)], dtype).view(plain_bytes)

    def pack_once(value: Any) -> Array:
        if not isinstance(value, Constant):
            return pack(value)
        key = parameter.type, source.options, cupy.cuda.runtime.getDevice()
        if key not in value.packed:
            value.packed[key] = pack(value)
        return value.packed[key]

    return pack_once


def _member_converter(source: Source, member: Declaration) -> Converter:
    if member.is_pointer:
        return _pointer_converter(None if member.type == "void" else source.dtype(member.type))
    if member.type in source.struct_names:
        return _struct_converter(source, member.type)
    return _scalar_converter(source.dtype(member.type))


def _scalar_converter(dtype: np.dtype) -> Converter:
    make = dtype.type
    if dtype.kind in "iu":
        # Through a Python int, because NumPy wraps its own integers round where it refuses Python's.
        return lambda value: make(operator.index(value))
    allowed = (bool, np.bool_) if dtype.kind == "b" else (float, int, np.floating, np.integer)

    def convert(value: Any) -> Any:
        if not isinstance(value, allowed):
            raise TypeError(f"expected {dtype}, got {type(value).__name__}")
        return make(value)

    return convert


def _pointer_converter(element: np.dtype | None) -> Converter:
    def convert(array: Any) -> Any:
        if array is None:
            return None
        if not isinstance(array, cupy.ndarray):
            raise TypeError(f"expected a device array, got {type(array).__name__}")
        if not is_on_current_device(array):
            raise ValueError(f"the array is on GPU {array.device.id}, which is not the current one")
        if element is not None:
            _check_elements(array, element)
        return array

    return convert


def _check_elements(array: Any, element: np.dtype) -> None:
    if not array.flags.c_contiguous:
        raise ValueError("the array is not C-contiguous")
    if element.names:
        if array.dtype != np.uint8 or array.nbytes % element.itemsize or array.data.ptr % element.alignment:
            raise TypeError(f"expected an aligned uint8 array of whole {element.itemsize}-byte structs")
    elif array.dtype != element and not (array.dtype == np.bool_ and element == np.uint8):
        raise TypeError(f"expected an array of {element}, got {array.dtype}")


def _struct_converter(source: Source, struct: str) -> Converter:
    fields = [(f.name, f.is_pointer, _member_converter(source, f)) for f in source.fields(struct)]

    def convert(value: Any) -> tuple[Any, ...]:
        read = dict.__getitem__ if isinstance(value, dict) else getattr
        packed = []
        for name, is_pointer, convert_field in fields:
            try:
                field = convert_field(read(value, name))
            except (KeyError, AttributeError):
                raise TypeError(f"{struct}.{name} is missing") from None
            except (TypeError, ValueError, OverflowError) as error:
                raise type(error)(f"{struct}.{name}: {error}") from None
            if is_pointer:
                field = 0 if field is None else field.data.ptr
            packed.append(field)
        return tuple(packed)

    return convert
