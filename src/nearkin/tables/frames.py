"""Other libraries' frames, in and out."""

from typing import Any

import polars as pl


def to_callers(result: pl.DataFrame, origin: str, index: Any) -> Any:
    if origin == "pandas":
        frame = result.to_pandas()
        return frame if index is None else frame.set_axis(index)
    return result.to_arrow() if origin == "arrow" else result
