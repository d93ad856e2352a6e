"""The numbers as matplotlib figures. pyplot is never used, so no window opens and no global setting changes."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.extras import require
from nearkin.jobs.evaluation import Evaluation
from nearkin.page.cases import Cases
from nearkin.page.chart import Chart
from nearkin.page.columns import Scaling
from nearkin.page.palette import SHAPES
from nearkin.page.planes import SHAPE
from nearkin.page.text import amount, rate, short
from nearkin.wording import counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The page swaps each of these for the CSS variable of the same name, which follows the reader's theme.
THEME = {"ink": "#1b2230", "soft": "#5a6475", "rule": "#dde1e8", "accent": "#0a6cad", "faint": "#aab2c0"}
INK, SOFT, RULE, ACCENT, FAINT = THEME.values()
MOST_BARS, MOST_CLASSES, MOST_DOTS = 10, 30, 3000
_MOST_COUNTED = 8  # Classes. With more, a cell has no room for its count.
_WIDTH, _TYPE = 4.5, 9.5  # Inches and points: small enough to stay legible when a phone shrinks it.


@cache
def _figure_class() -> "type[Figure]":
    require("report", "matplotlib")
    from matplotlib.figure import Figure

    class Plot(Figure):
        def _repr_png_(self) -> bytes:
            """A notebook shows a plain Figure only once pyplot has been used."""
            self.savefig(png := BytesIO(), format="png", dpi=130)
            return png.getvalue()

    return Plot


def _canvas(height: float, x: str = "", y: str = "", width: float = _WIDTH) -> tuple["Figure", "Axes"]:
    figure = _figure_class()(figsize=(width, height), tight_layout={"pad": 0.3})
    axes = figure.subplots()
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0, labelsize=_TYPE, colors=SOFT, grid_color=RULE)
    axes.set_axisbelow(True)
    axes.set_xlabel(x, color=SOFT, size=_TYPE)
    axes.set_ylabel(y, color=SOFT, size=_TYPE)
    return figure, axes


def _plain(value: Any, width: int = 60) -> str:
    """Text that matplotlib will not take for a formula."""
    return short(value, width).replace("$", r"\$")


def _note(axes: "Axes", text: str, at: tuple[Any, Any], offset: tuple[float, float], **style: Any) -> None:
    from matplotlib.transforms import offset_copy

    if text:
        beside = offset_copy(axes.transData, axes.get_figure(root=True), *offset, units="points")
        axes.text(*at, text, transform=beside, size=_TYPE, color=INK, va="center", **style)


def errors(curve: Sequence[list[float]], chosen: int, task: str) -> "Figure":
    classify, (ks, values) = task == "classify", np.array(curve).T
    figure, axes = _canvas(3, "k, the number of neighbours", "wrong answers" if classify else "root mean squared error")
    axes.plot(ks, values, color=ACCENT, linewidth=1.8, marker="o", markersize=3 * (len(ks) < 20))
    axes.set_xscale("log")
    ticks = ks if ks[-1] <= 8 else [k for k in np.outer(10 ** np.arange(9), [1, 2, 5]).ravel() if k <= ks[-1]]
    ticks = ticks[:: 1 + len(ticks) // 9]
    axes.set_xticks(ticks, [f"{k:,.0f}" for k in ticks])
    axes.minorticks_off()
    axes.set_ylim(0, top := 1.12 * values.max() or 0.1)
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%" if classify else amount(value))
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    for error in values[ks == chosen]:
        axes.vlines(chosen, 0, top, color=INK, linewidth=0.8, linestyle=(0, (2, 3)))
        axes.plot(chosen, error, "o", color=INK, markersize=6.5, clip_on=False)
        side = -1 if chosen**2 > ks[-1] else 1
        text = f"k = {chosen}: {rate(error) if classify else amount(error)}"
        _note(axes, text, (chosen, top), (-3 * side, 8), ha="left" if side > 0 else "right", weight="bold")
    return figure


def importance(shares: dict[str, float]) -> "Figure":
    return _bars(list(shares), [("", shares, ACCENT)])


def scaling(shares: Scaling) -> "Figure":
    return _bars(
        list(shares.before), [("raw numbers", shares.before, FAINT), (f"{shares.scale} scaling", shares.after, ACCENT)]
    )


def _bars(names: list[str], series: list[tuple[str, dict[str, float], str]]) -> "Figure":
    """A panel for each series, all on one scale. Each bar is labelled, so there is no axis to read."""
    shown = names if len(names) <= MOST_BARS else names[: MOST_BARS - 1]
    rest, titled = names[len(shown) :], len(series) > 1
    labels = [*(_plain(name, 18) for name in shown), *[counted(len(rest), "other")] * bool(rest)]
    values = np.array([[*map(of.get, shown), sum(of[name] for name in rest)][: len(labels)] for _, of, _ in series])
    figure, axes = _canvas(0.3 + 0.27 * (len(labels) + titled))
    panel = (1.65 if titled else 1.15) * values.max() or 1
    for start, (title, _, colour), shares in zip(panel * np.arange(len(series)), series, values, strict=True):
        bars = axes.barh(range(len(labels)), shares, 0.62, start, color=colour)
        if rest:
            bars[-1].set(facecolor="none", edgecolor=colour, clip_on=False)
        for line, share in enumerate(shares):
            _note(axes, percent(share), (start + share, line), (4, 0))
        _note(axes, title, (start, -titled), (0, 0), weight="bold")
    for line, label in enumerate(labels):  # Ticks would take several times as long.
        _note(axes, label, (0, line), (-3.5, 0), ha="right")
    axes.set(xlim=(0, panel * len(series)), ylim=(len(labels) - 0.5, -0.5 - titled))
    axes.set_axis_off()
    return figure


def confusion(evaluation: Evaluation) -> "Figure":
    """Each line is shaded by its own shares, so that a rare class is as plain to see as a common one."""
    assert evaluation.confusion is not None
    counts, labels = evaluation.confusion[:, 1:].to_numpy(), evaluation.confusion[:, 0]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_CLASSES])
    names, few = [_plain(label, 14) for label in labels[kept]], len(kept) <= _MOST_COUNTED
    upright = max(map(len, names)) * len(kept) <= 30
    figure, axes = _canvas((3 if len(kept) <= 4 else 4.2) + 0.4 * (not upright), "predicted", "actual")
    lines, places = np.nonzero(counts[np.ix_(kept, kept)] > (-1 if few else 0))
    shades = shares[kept[lines], kept[places]]
    opacity = 0.06 + 0.5 * shades if few else 0.06 + 0.94 * np.sqrt(shades)
    axes.bar(places, 0.94, 0.94, lines - 0.47, color=[(ACCENT, alpha) for alpha in opacity], linewidth=0)
    for line, place, shade in zip(lines, places, shades, strict=True) if few else ():
        count, roomy = f"{counts[kept[line], kept[place]]:,.0f}", len(kept) <= 4
        _note(axes, count, (place, line), (0, 6 * roomy), ha="center", weight="bold" if line == place else "normal")
        _note(axes, percent(shade) * roomy, (place, line), (0, -7), ha="center")
    size = _TYPE if len(kept) <= 16 else 8
    axes.set_xticks(range(len(kept)), names, color=INK, size=size, rotation=0 if upright else 90)
    axes.set_yticks(range(len(kept)), names, color=INK, size=size)
    axes.set(xlim=(-0.5, len(kept) - 0.5), ylim=(len(kept) - 0.5, -0.5))
    return figure


def predictions(evaluation: Evaluation) -> "Figure":
    """The prediction runs across, since a sound one is right on average for each value of itself, not of the truth."""
    pairs = evaluation.predictions["prediction", "actual"].to_numpy()
    pairs, name = np.random.default_rng(0).permutation(pairs)[:MOST_DOTS], _plain(evaluation.target, 28)
    figure, axes = _canvas(3.7, f"predicted {name}", f"actual {name}")
    ends = [pairs.min(), pairs.max()]
    axes.plot(*pairs.T, "o", color=ACCENT, markersize=3 if len(pairs) > 200 else 5, alpha=0.45, markeredgewidth=0)
    axes.plot(ends, ends, color=INK, linewidth=0.8, linestyle=(0, (2, 3)))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.grid()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: amount(value, 6))
    return figure


def field(chart: Chart, cases: Cases, k: int, *, lines: bool) -> "Figure":
    """The map. With `lines`, the first case is joined to its neighbours."""
    x, y = chart.axes
    figure, axes = _canvas(5, _plain(x.label), _plain(y.label), width=7.4)
    figure.set_layout_engine("compressed")  # For the legend beside it.
    if k in chart.regions:
        axes.imshow(chart.coloured(chart.regions[k]), origin="lower", extent=(0, 1, 0, 1), alpha=0.16)
    shown, handles = np.arange(chart.drawn), []
    if lines:
        case = cases.each[0]
        weights = case.outcomes[k].weights if case.outcomes else np.ones(len(case.voters))
        voters = chart.find(case.voters[weights > 0])
        for place, weight in zip(chart.places[voters], weights[weights > 0] / weights.max(), strict=True):
            axes.plot(*np.c_[chart.case_places[0], place], color=INK, linewidth=0.4 + weight, alpha=0.25 + 0.6 * weight)
        shown = np.union1d(shown, voters)
    for tone, mark in enumerate(chart.palette.marks):
        shape, places = SHAPES[mark.shape], chart.places[shown[chart.tones[shown] == tone]]
        style = {"marker": shape.tolist(), "s": (1.5 * chart.mark_size * np.abs(shape).max()) ** 2, "zorder": 3}
        handles.append(axes.scatter(*places.T, color=mark.colour, alpha=0.85, linewidth=0, **style))
    labels = [_plain(mark.label, 24) for mark in chart.palette.marks]
    if lines or not cases.known:
        style = {"s": 70, "facecolor": "white", "edgecolor": INK, "linewidth": 1.6, "zorder": 4}
        handles.append(axes.scatter(*chart.case_places.T, **style))
        labels.append("the row asked" if lines else "new row")
    style = {"frameon": False, "fontsize": _TYPE, "labelcolor": INK, "ncols": 1 + len(labels) // 22}
    legend = figure.legend(handles, labels, loc="outside right upper", **style)
    legend.set_title(_plain(chart.palette.title, 24))
    legend.get_title().set(size=_TYPE, weight="bold", color=INK)
    for handle in legend.legend_handles:
        handle.set_sizes([45])  # type: ignore[union-attr]
    for side, axis in ((axes.xaxis, x), (axes.yaxis, y)):
        side.set_ticks([at for at, _ in axis.ticks], [_plain(text) for _, text in axis.ticks])
    if chart.held is not None:
        axes.set_title(f"A projection, with {percent(chart.held)} of the spread", size=_TYPE, color=SOFT, loc="left")
    axes.spines[:].set(visible=True, color=RULE)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect=SHAPE[1] / SHAPE[0])
    return figure
