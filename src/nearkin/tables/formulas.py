"""Text that a spreadsheet would run, kept harmless in CSV by a leading apostrophe that reading takes off again."""

import polars as pl

# Both patterns look past apostrophes, so text that truly starts with one gains another, and also reads back unchanged.
_STARTS_A_FORMULA = r"^'*(?:\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
_HARMLESS = r"^'* *(?:[=@]|-+|\+|[-+][$€£]?[\d.,\s']*\d\.?(?:[eE][-+]?\d+)? ?[%$€£]?) *$"


def _would_run(text: pl.Expr) -> pl.Expr:
    return text.str.contains(_STARTS_A_FORMULA) & ~text.str.contains(_HARMLESS)


def neutralise(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String)
    return frame.with_columns(pl.when(_would_run(text)).then("'" + text).otherwise(text).name.keep())


def restore(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String)
    return frame.with_columns(pl.when(_would_run(text)).then(text.str.strip_prefix("'")).otherwise(text).name.keep())
