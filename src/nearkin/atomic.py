"""Writing a file so that it is either the old one or the whole new one, whenever the power goes."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearkin.errors import NearkinError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of the inputs under any name.

    Inputs that are not paths, such as frames, are passed over.
    """
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise NearkinError(f"{path} is a folder. Name a file to write.")
        if not target.parent.is_dir():
            raise NearkinError(f"Cannot write {path}: there is no folder {target.parent}.")
        if target.exists() and not os.access(target, os.W_OK):
            raise NearkinError(f"Cannot write {path}: it is read-only.")
    except OSError as error:
        raise _unwritable(path, error) from error
    if any(is_same_file(target, source) for source in inputs):
        raise NearkinError(f"{path} is also an input, and writing there would destroy it. Choose another name.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` once it is complete and on disk."""
    check_writable(path)
    target = Path(os.path.realpath(Path(path).expanduser()))  # A link stays a link.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists() and not target.is_file():
            raise NearkinError(f"Cannot write {path}: it is not an ordinary file.")
        # The draft is never more readable than the file that it replaces.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        yield draft
        _flush(draft, os.O_RDWR)
        draft.chmod(mode)
        draft.replace(target)
        with suppress(OSError):  # Windows and some network drives cannot flush a folder.
            _flush(target.parent, os.O_RDONLY)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def is_same_file(path: PathLike, source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    try:
        other = os.fstat(0) if source == "-" else Path(source).expanduser().stat()
        return os.path.samestat(Path(path).expanduser().stat(), other)
    except (OSError, ValueError):
        return False


def _flush(path: Path, access: int) -> None:
    descriptor = os.open(path, access)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unwritable(path: PathLike, error: OSError) -> NearkinError:
    return NearkinError(f"Cannot write {path}: {error.strerror or error}.")
