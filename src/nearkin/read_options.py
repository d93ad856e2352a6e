"""What a user can say about a file, where nearkin would otherwise work it out."""

import codecs
from dataclasses import dataclass, field, fields
from typing import Any

from nearkin.errors import NearkinError, suggest

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def option(description: str, *choices: str, default: Any = None, form: str = "") -> Any:
    """A field, with what the command line needs to make a flag of it.

    `form` says how the flag is typed: `count`, `number`, `switch`, `names` (a list) or `pairs` (NAME=VALUE).
    """
    return field(default=default, metadata={"help": description, "choices": choices, "form": form})


@dataclass(frozen=True)
class ReadOptions:
    """None means "work it out"."""

    sheet: str | int | None = option("The Excel sheet, by name or by number from 1.")
    encoding: str | None = option("The text encoding, such as cp1251.")
    delimiter: str | None = option("The character between cells, or 'tab'.")
    header: int | str | bool | None = option("The row that holds the column names, from 1, or 'none'.")
    footer: int | None = option("How many rows at the end are totals or notes; 0 keeps all rows, subtotals too.")
    decimal: str | None = option("The decimal mark.", ".", ",")
    date_order: str | None = option("The order of day, month and year in dates.", "dmy", "mdy", "ymd")

    def __post_init__(self) -> None:
        for known in fields(self):
            value, choices = getattr(self, known.name), known.metadata["choices"]
            if choices and value is not None and value not in choices:
                raise _refusal(known.name, value, " or ".join(map(repr, choices)))
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                "".encode(self.encoding)
            except (LookupError, TypeError):
                raise _refusal("encoding", self.encoding, "an encoding such as 'utf-8' or 'cp1251'") from None
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter, str(self.delimiter))
            if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
                raise _refusal("delimiter", self.delimiter, "one plain character, or 'tab'")
            object.__setattr__(self, "delimiter", delimiter)
        # From here on both are counts, and a header of 0 means that there is none.
        for name, wanted in (("header", "a row number from 1, or 'none'"), ("footer", "a number of rows")):
            if (value := getattr(self, name)) is not None:
                count = {"none": "0", "false": "0", "true": "1"}.get(str(value).lower(), str(value))
                if not count.isdecimal():
                    raise _refusal(name, value, wanted)
                object.__setattr__(self, name, int(count))

    @classmethod
    def of(cls, **options: Any) -> "ReadOptions":
        """The options from a user's keywords, with a clear error for a misspelt one."""
        names = [known.name for known in fields(cls)]
        for name in options:
            if name not in names:
                raise NearkinError(f"There is no reading option {name!r}. {suggest(name, names)}")
        return cls(**options)


def flag(name: str, value: object) -> str:
    """An option as both the command line and Python spell it, for messages."""
    python = f'"{value}"' if isinstance(value, str) else value
    shell = value if str(value).isalnum() else f'"{value}"'
    return f"`--{name.replace('_', '-')} {shell}` (`{name}={python}`)"


def _refusal(name: str, value: object, wanted: str) -> NearkinError:
    return NearkinError(f"`--{name.replace('_', '-')}` (`{name}=`) must be {wanted}, not {value!r}.")
