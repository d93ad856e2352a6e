"""What a fit decided, for a person to check."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from nearkin.model.fitting import Fit, described
from nearkin.model.request import Request
from nearkin.wording import Grid, Readable, percent


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Readable):
    settings: dict[str, Any]
    columns: pl.DataFrame
    """`column`, `kind`, `gaps` and `importance`: its share of the distance between two typical rows."""
    errors: pl.DataFrame
    """`k` and `error` on held-out rows: the share of wrong labels, or the RMSE."""
    notes: list[str]

    @classmethod
    def of(cls, request: Request, fit: Fit, notes: list[str]) -> "Inspection":
        frame = request.table.frame
        settings: dict[str, Any] = {"table": request.table.name, "known rows": len(fit.rows)}
        settings["distance"] = described(fit.space)
        if fit.target and fit.choice:
            rule = fit.choice.rule
            settings |= {"target": fit.target.name, "task": fit.target.task, "k": rule.k, "weights": rule.weights}
        importance = fit.space.importance(frame[fit.sample(500)])
        kinds = {
            column.name: column.kind for column in sorted(fit.space.sources, key=lambda c: -importance.get(c.name, 0))
        }
        kinds |= {name: f"left out: {reason}" for name, reason in fit.left_out.items()}
        kinds |= {name: "ignored" for name in frame.columns if name not in kinds and name != request.target}
        columns = pl.DataFrame(
            [(name, kind, frame[name].null_count(), importance.get(name)) for name, kind in kinds.items()],
            {"column": pl.String, "kind": pl.String, "gaps": pl.Int64, "importance": pl.Float64},
            orient="row",
        )
        errors = pl.DataFrame(
            list(fit.choice.curve) if fit.choice else [], {"k": pl.Int64, "error": pl.Float64}, orient="row"
        )
        return cls(settings, columns, errors, notes)

    def to_frame(self) -> pl.DataFrame:
        """All of it as one table: `section`, `name`, `value`, `detail`."""
        rows: list[tuple[str, str, Any, Any]] = [("model", name, None, str(v)) for name, v in self.settings.items()]
        rows += [("importance", name, share, kind) for name, kind, _, share in self.columns.iter_rows()]
        rows += [
            ("error", f"k={k}", error, "chosen" if k == self.settings["k"] else None)
            for k, error in self.errors.iter_rows()
        ]
        schema = {"section": pl.String, "name": pl.String, "value": pl.Float64, "detail": pl.String}
        return pl.DataFrame(rows, schema, orient="row")

    def blocks(self) -> Iterator[str | Grid]:
        yield Grid("The model", ["setting", "value"], list(self.settings.items()))
        yield Grid(
            "Columns, by their share of a typical distance",
            ["column", "kind", "gaps", "importance", ""],
            [
                [*row, *((percent(share), _bar(share)) if share is not None else ("", ""))]
                for *row, share in self.columns.iter_rows()
            ],
        )
        if len(self.errors):
            classify, chosen = self.settings["task"] == "classify", self.settings["k"]
            worst = max(self.errors["error"].to_list()) or 1
            yield Grid(
                "Error against k, on rows that were held out",
                ["k", "wrong" if classify else "RMSE", "", ""],
                [
                    [k, f"{error:.1%}" if classify else error, _bar(error / worst), "chosen" * (k == chosen)]
                    for k, error in self.errors.iter_rows()
                    if k <= 10 or k % 5 == 0 or k > 30 or k == chosen
                ],
            )


def _bar(share: float) -> str:
    return "#" * round(30 * share)
