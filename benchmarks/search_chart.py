"""The chart of the search benchmark: how many times faster than the fastest peer, on the main sets."""

import matplotlib
from matplotlib.figure import Figure

LABELS = {
    ("Wide", "covertype"): "Table rows, 83,000 x 54",
    ("Wide", "sift"): "Image descriptors, 277,000 x 128",
    ("Wide", "fashion"): "Images, 65,000 x 784",
    ("Wide", "sentences"): "Sentence embeddings, 113,000 x 256",
    ("Narrow", "clustered-6"): "Clusters, 300,000 x 6",
    ("Narrow", "lidar"): "Lidar points, 423,000 x 3",
    ("Narrow", "places"): "Places, 135,000 x 2",
    ("Narrow", "room"): "Room scan, 63,000 x 3",
}
INK, BAR = "#24292f", "#2a6fb0"


def draw(results, path):
    cases = [results[group][name] for group, name in LABELS]
    ratios = [case["theirs"] / case["ours"] for case in cases]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin", "text.color": INK}):
        figure = Figure(figsize=(8.5, 3.6), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(list(LABELS.values()), ratios, height=0.62, color=BAR)
        axes.bar_label(
            bars, [f"{ratio:.1f}x {case['peer']}" for ratio, case in zip(ratios, cases, strict=True)], padding=4
        )
        axes.axvline(1, color=INK, linewidth=0.8, linestyle=":")
        axes.set(xlim=(0, 1.25 * max(ratios)), ylim=(len(ratios) - 0.5, -0.5), xticks=[1], xticklabels=["the peer"])
        axes.tick_params(length=0, colors=INK)
        axes.spines[:].set_visible(False)
        figure.suptitle("Exact 10 nearest, build plus search: times faster than the fastest peer", fontweight="bold")
        figure.savefig(path, metadata={"Date": None})
