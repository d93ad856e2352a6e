"""Things in a table that would quietly mislead, pointed out to the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nearkin.errors import suggest
from nearkin.feedback import note, note_first
from nearkin.learn import Known, giveaways
from nearkin.learn.wild import wild
from nearkin.space import Column, FixedSpace, Space
from nearkin.space.columns import Level
from nearkin.space.parts import Scaled
from nearkin.tables import Table
from nearkin.wording import counted, figure, percent

_SHORT_LIST, _EARLY = 50, 2000


def point_out(known: Known, columns: Sequence[Column], target: str) -> None:
    distinct, values = known.merged(), known.targets.values
    if repeats := len(known) - len(distinct):
        note(f"{counted(repeats, 'known row')} repeat others exactly. They all vote, but are held out together.")
    if not known.targets.classes and len(strays := values[wild(values)]):
        note(f"The target {target!r} holds {figure(float(strays[0]))}, far from its other values. A slip?", warn=True)
    for name in giveaways(distinct, columns):
        note(
            f"Column {name!r} alone all but gives {target!r} away. If it is not known before the answer is, "
            "leave it out with --ignore (ignore=).",
            warn=True,
        )


@dataclass(frozen=True)
class ShortLists:
    """The categories with so few levels that a new one is more likely a slip."""

    known: Table
    columns: Sequence[Column]

    @cached_property
    def _early(self) -> list[tuple[Column, list[Level]]]:
        """The levels of the first rows, which are usually all that new rows have."""
        return self._short_lists(self.known.frame[:_EARLY], self.columns)

    @cached_property
    def _levels(self) -> list[tuple[Column, list[Level]]]:
        return self._short_lists(self.known.frame, [column for column, _ in self._early])

    @staticmethod
    def _short_lists(frame: pl.DataFrame, columns: Sequence[Column]) -> list[tuple[Column, list[Level]]]:
        every = ((column, column.levels(frame)) for column in columns if column.kind == "category")
        return [(column, [*filter(None, levels), None]) for column, levels in every if len(levels) <= _SHORT_LIST]

    def point_out_unseen(self, new: Table) -> None:
        if all(column.holds_only(new.frame, levels) for column, levels in self._early):
            return
        for column, levels in self._levels:
            if (unseen := column.codes(new.frame, levels) == len(levels)).any():
                cell = str(new.cells[column.name][int(unseen.argmax())])
                text = f"No known row has {cell!r} in {column.name!r}. {suggest(cell, filter(None, levels))}"
                note_first(("unseen", column.name), text, warn=True)


def drowning(space: Space, frame: pl.DataFrame) -> str | None:
    """Warn where one unscaled column is nearly the whole distance, though the user gave it no weight."""
    if not isinstance(space, FixedSpace) or space.scale != "none" or len(space.parts) < 2:
        return None
    name, share = next(iter(space.importance(frame).items()), ("", 0))
    part = next((part for part in space.parts if isinstance(part, Scaled) and part.column.name == name), None)
    if share < 0.9 or part is None or part.column.weight > 1:
        return None
    warning = (
        f"Column {name!r} makes up {percent(share)} of a typical distance, merely because its numbers are large. "
        'To give every column a say, scale them: --scale standard (scale="standard").'
    )
    note(warning, warn=True)
    return warning
