"""The libraries that only some features need. They are imported on use, so the rest of nearkin works without them."""

from importlib.util import find_spec

from nearkin.errors import NearkinError


def require(extra: str, *libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        raise NearkinError(f'This needs {" and ".join(missing)}. In nearkin\'s folder, run: pip install ".[{extra}]"')
