"""Votes, laid out voter by voter as explanations."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearkin.answers import Trust
from nearkin.answers.explanation import Batch, Explanation
from nearkin.model.fitting import Fit
from nearkin.model.request import Request
from nearkin.space import Array
from nearkin.tables import Table

if TYPE_CHECKING:
    from nearkin.model.polling import Poll

_VOTERS_TOGETHER = 1200


def explanations(
    request: Request, fit: Fit, asked: Table, only: Array | None, polls: Iterable["Poll"], trust: Trust
) -> list[Explanation]:
    """One for each row of `asked`, or `only` for some. A row that is in no poll has no voter."""
    assert fit.target is not None
    table, target, found = request.table, fit.target, {}
    labels = target.labels(table)
    types: dict[str, Any] = {"row": pl.Int64, "distance": pl.Float64, "weight": pl.Float64}
    types |= {"target": labels.dtype if len(labels) else pl.Float64, "adjustment": pl.Float64}
    about = partial(Explanation, target=target.name, warning=fit.warning, _id=request.options.id)
    for rows, vote, voters, space in polls:
        unusual, room = trust.unusual(vote), 0
        if not vote.classes:
            low, high = trust.interval(vote, request.options.coverage)
        for place, row in enumerate(rows.tolist()):
            voting = voters.members(vote.ballots, place, vote.weights[place])
            order = np.lexsort((fit.rows[voting[0]], voting[1]))
            members, distances, weights, gaps = (part[order] for part in voting)
            known, voted = fit.rows[members], voters.targets.values[members]
            if vote.classes:
                targets, adjustments = labels[voted], 0.0 * weights
                answer: tuple[Any, Any, Any] = labels[int(vote.winners[place])], float(vote.confidence[place]), None
            else:
                targets = pl.Series(target.column.numbers(table.frame[target.name][known].to_frame()))
                adjustments = vote.adjust[place] * gaps + (voted - targets.to_numpy()) + 0.0
                answer = float(vote.means[place]), None, (float(low[place]), float(high[place]))
            votes = pl.DataFrame(dict(zip(types, (known, distances, weights, targets, adjustments), strict=True)))
            if room < len(known):
                batch, room = Batch(space, table, asked, {}), _VOTERS_TOGETHER
            batch.voters[row], room = known, room - len(known)
            found[row] = about(*answer, bool(unusual[place]), votes, _batch=batch, _row=row)

    def nobody(row: int) -> Explanation:
        alone = Batch(fit.space, table, asked, {row: np.zeros(0, int)})
        return about(None, None, None, True, pl.DataFrame(schema=types), _batch=alone, _row=row)

    return [found.get(row) or nobody(row) for row in (range(len(asked)) if only is None else only.tolist())]
