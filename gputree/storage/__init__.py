"""The model file: a ZIP archive of one JSON header and NumPy arrays, described in docs/format.md."""

import os
import warnings
from dataclasses import fields
from typing import Any

import numpy as np

from gputree.model.column import Column
from gputree.model.record import Notation, Record
from gputree.model.tree import Tree
from gputree.storage.archive import Archive, write_archive
from gputree.storage.atomic import replacing
from gputree.storage.checks import TREE_DTYPES, check_record, require
from gputree.storage.values import decode, encode
from gputree.storage.version1 import VERSION_1_DTYPES, upgrade_tree_arrays

FORMAT = "gputree"
VERSION = 2


class _NewerFile(Exception):
    pass


def write_record(record: Record, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave what was at `path` as it was."""
    check_record(record)
    arrays = {
        name: getattr(record.tree, name).astype(dtype, copy=False) for name, dtype in TREE_DTYPES.items()
    }
    extras: list[Any] = []
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": record.estimator,
        "criterion": record.criterion,
        "columns": [_encode_fields(column, extras) for column in record.columns],
        "classes": _encode_classes(record.classes, extras),
        "parameters": _encode_plain(record.parameters, extras),
        "attributes": _encode_plain(record.attributes, extras),
        "pruned_at": record.pruned_at,
        "notation": _encode_fields(record.notation, extras),
    }
    members = {f"tree/{name}": array for name, array in arrays.items()}
    members |= {f"arrays/{number}": array for number, array in enumerate(extras)}
    with replacing(path) as file:
        write_archive(file, header, members)


def read_record(path: str | os.PathLike[str]) -> Record:
    """Read and check a file. Nothing in it is executed, and it cannot claim more memory than its size."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            return _read(Archive(file))
        except _NewerFile as error:
            raise ValueError(
                f"{name} has format version {error}, and this gputree reads up to version {VERSION}. "
                "Load it with a newer gputree."
            ) from None
        except MemoryError:
            raise
        # zipfile, json and NumPy's header parser raise a dozen unrelated types on damaged bytes.
        except Exception as error:
            cause = f"{error} is absent" if isinstance(error, KeyError) else str(error)[:200]
            raise ValueError(f"{name} is damaged or not a gputree model: {cause}") from error


def _encode_fields(value: Column | Notation, arrays: list[Any]) -> dict[str, Any]:
    return {field.name: encode(getattr(value, field.name), arrays) for field in fields(value)}


def _encode_classes(classes: Any, arrays: list[Any]) -> Any:
    try:
        return encode(classes, arrays)
    except TypeError as error:
        raise ValueError(
            f"A model file cannot hold these class labels: {error}. Fit on y.astype(str)."
        ) from None


def _encode_plain(values: dict[str, Any], arrays: list[Any]) -> dict[str, Any]:
    """Encode what is plain data. The rest plays no part in predicting, and must not cost the model."""
    encoded = {}
    for name, value in values.items():
        count = len(arrays)
        try:
            encoded[name] = encode(value, arrays)
        except TypeError as error:
            del arrays[count:]
            warnings.warn(
                f"{name} is left out of the saved model, because {error}. Predictions are not affected.",
                stacklevel=4,
            )
    return encoded


def _read(archive: Archive) -> Record:
    header = archive.header()
    require(isinstance(header, dict) and header.get("format") == FORMAT, "its header is of another format")
    version = header["version"]
    require(type(version) is int and version >= 1, "its version is not a positive integer")
    if version > VERSION:
        raise _NewerFile(version)

    def restore(value: Any) -> Any:
        return decode(value, lambda number: archive.take(f"arrays/{number}"))

    def restore_all(values: dict[str, Any]) -> dict[str, Any]:
        return {name: restore(value) for name, value in values.items()}

    dtypes = VERSION_1_DTYPES if version == 1 else TREE_DTYPES
    arrays = {name: archive.take(f"tree/{name}") for name in dtypes}
    for name, array in arrays.items():
        require(array.dtype == np.dtype(dtypes[name]), f"{name} has the type {array.dtype}")
    if version == 1:
        arrays = upgrade_tree_arrays(arrays)
    columns = tuple(Column(**restore_all(column)) for column in header["columns"])
    record = Record(
        tree=Tree(n_features=len(columns), **arrays),
        columns=columns,
        classes=restore(header["classes"]),
        criterion=header["criterion"],
        estimator=header["estimator"],
        parameters=restore_all(header["parameters"]),
        attributes=restore_all(header["attributes"]),
        pruned_at=header.get("pruned_at", 0.0),
        notation=Notation(**restore_all(header.get("notation", {}))),
    )
    check_record(record)
    return record
