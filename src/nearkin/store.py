"""The saved file: arrays and JSON settings in a safetensors container, sealed with a checksum.

The container's one metadata entry opens with a seal of fixed width, so the seal lies at a fixed place in the file.
Every format version keeps that seal, which is how a newer file is told from a damaged one. See docs/file-format.md.
"""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nearkin.atomic import PathLike, replacing
from nearkin.errors import NearkinError

FORMAT = 2
ENDING = ".nearkin"

_MAPPED_FROM = {"index": 256 << 20, "model": 64 << 20}  # Bytes. A model at work takes many times its file.
_MAGIC = b'{"__metadata__":{"nearkin":"'
_MAGIC_AT = 8  # After the length of the container's header.
_SEAL_AT = _MAGIC_AT + len(_MAGIC)
_SEAL = re.compile(rb"size=(\d{16}) sha256=[0-9a-f]{64} ")
_BLANK_SEAL = f"size={'0' * 16} sha256={'0' * 64} "


class Saved(NamedTuple):
    kind: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def save(path: PathLike, kind: str, settings: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Write a file atomically. The same contents give the same bytes."""
    entry = _BLANK_SEAL + json.dumps({"format": FORMAT, "kind": kind, "settings": settings})
    # safetensors writes the memory as it lies, which scrambles any other layout.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata={"nearkin": entry})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        with draft.open("r+b") as file:
            seal = _seal_of(file)
            file.seek(_SEAL_AT)
            file.write(seal)


def load(path: PathLike, mapped: bool | None = None) -> Saved:
    """Read a saved file, after checking every byte of it. Nothing in the file is run.

    The arrays stay in the file, as memory maps, if it is large or `mapped` says so.
    """
    file = Path(path).expanduser()
    try:
        _verify(file)
        with safe_open(file, framework="numpy") as container:
            entry = json.loads(container.metadata()["nearkin"][len(_BLANK_SEAL) :])
            if entry["format"] > FORMAT:
                raise NearkinError(
                    f"{path} was saved by a newer nearkin, in format {entry['format']}; this one reads format "
                    f"{FORMAT}. Upgrade with `pip install --upgrade nearkin`."
                )
            if file.stat().st_size >= _MAPPED_FROM.get(entry["kind"], np.inf) if mapped is None else mapped:
                arrays = _mapped(file, container)
            else:
                arrays = {name: container.get_tensor(name) for name in container.keys()}  # noqa: SIM118
        return Saved(str(entry["kind"]), dict(entry["settings"]), arrays)
    except NearkinError:
        raise
    except OSError as error:
        raise NearkinError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise NearkinError(f"{path} is damaged: its contents are not as nearkin writes them ({error}).") from error


def _mapped(path: Path, container: Any) -> dict[str, NDArray[Any]]:
    """safetensors only gives copies, so an array's place comes from the header, which it has checked."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_MAGIC_AT), "little")))
        start, whole = file.tell(), np.memmap(file, mode="r")

    def array(name: str, shape: list[int], data_offsets: list[int], **_: Any) -> NDArray[Any]:
        if not (shape and all(shape)):
            return container.get_tensor(name)
        return np.ndarray(shape, container.get_slice(name)[:1].dtype, whole, start + data_offsets[0])

    return {name: array(name, **place) for name, place in header.items() if name != "__metadata__"}


def is_saved(path: object) -> bool:
    """Whether this is meant as a saved file, even if a cut or damaged one, rather than as a table."""
    if not isinstance(path, str | os.PathLike):
        return False
    if Path(path).suffix.lower() == ENDING:
        return True
    try:
        if not (file := Path(path).expanduser()).is_file():  # Peeking into a pipe would use it up.
            return False
        with file.open("rb") as opened:
            return _looks_saved(opened.read(_SEAL_AT))
    except (OSError, ValueError):
        return False


def _looks_saved(head: bytes) -> bool:
    magic = head[_MAGIC_AT:_SEAL_AT]
    if len(magic) < len(_MAGIC):
        return head[4:_MAGIC_AT] == bytes(4) and _MAGIC.startswith(magic)
    # A few wrong bytes are damage. Other safetensors files share the start, but have no "nearkin".
    return sum(found != wanted for found, wanted in zip(magic, _MAGIC, strict=True)) <= 3


def _verify(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(_SEAL_AT + len(_BLANK_SEAL))
        if not _looks_saved(head) and (len(head) >= _MAGIC_AT or any(head[3:])):
            raise NearkinError(f"{path} is not a file that nearkin saved.")
        stated, actual = head[_SEAL_AT:], _seal_of(file)
        size = file.tell()
    if stated == actual:
        return
    seal = _SEAL.fullmatch(stated)
    # With the checksum right and only the stated size wrong, nothing is missing.
    if len(stated) < len(_BLANK_SEAL) or (seal and size < int(seal[1]) and stated[-65:] != actual[-65:]):
        raise NearkinError(f"{path} is cut short: it ends after {size:,} bytes. Copy or save it again.")
    raise NearkinError(f"{path} is damaged: its checksum does not match. Copy or save it again.")


def _seal_of(file: BinaryIO) -> bytes:
    """The size of a file, and the checksum of all its bytes around the seal."""
    file.seek(0)
    digest = hashlib.sha256(file.read(_SEAL_AT))
    file.read(len(_BLANK_SEAL))
    while block := file.read(1 << 20):
        digest.update(block)
    return f"size={file.tell():016d} sha256={digest.hexdigest()} ".encode()
