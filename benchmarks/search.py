"""Race nearkin's search against its peers, and write the table and chart of docs/search.md.

    python benchmarks/search.py                   every group, in about ten minutes
    python benchmarks/search.py Wide Narrow/room  some groups or cases
    python benchmarks/search.py --results FILE --chart docs/search-speed.svg

With --results, times are added to those in FILE, so that a long run can be taken in pieces; --no-run just reports.
NEARKIN_DATA and NEARKIN_VECTORS name the folders of the vector sets.
"""

import argparse
import json
from pathlib import Path

from search_cases import GROUPS
from search_chart import draw
from search_peers import THREADS
from threadpoolctl import threadpool_info
from timing import best_time, geometric_mean

CONTENDING = 1.25  # A peer whose first run is slower than the best by more than this is not run again.


def run(case, without=None):
    case.check(case.ours())
    ours = best_time(case.ours, warm_up=False)[0]
    assert all(pool["num_threads"] >= THREADS for pool in threadpool_info()), "the peers would be short of threads"
    first = {
        name: best_time(peer, 1, warm_up=False)[0]
        for name, peer in case.peers.items()
        if name != without or len(case.peers) == 1
    }
    bar = max(CONTENDING * min(first.values()), 0.1)
    again = [name for name in first if first[name] < bar]
    peers = {name: min(first[name], best_time(case.peers[name], warm_up=False)[0]) for name in again}
    fastest = min(peers, key=peers.get)
    return {"ours": ours, "peer": fastest, "theirs": peers[fastest], "products": case.products, "first": first}


def table(results):
    lines = [
        "| Group | Mean | Case | nearkin, ms | Fastest peer, ms | Ratio |",
        "| --- | --- | --- | --- | --- | --- |",
    ]
    for group in GROUPS:
        cases = [(name, results[group][name]) for name in GROUPS[group] if name in results.get(group, {})]
        ratios = [case["theirs"] / case["ours"] for _, case in cases]
        for place, (name, case) in enumerate(cases):
            head = " | " if place else f"{group} | **{geometric_mean(ratios):.1f}x**"
            times = f"{milliseconds(case['ours'])} | {case['peer']} {milliseconds(case['theirs'])}"
            lines.append(f"| {head} | {name} | {times} | {ratios[place]:.1f}x |")
    return "\n".join(lines)


def milliseconds(seconds):
    return f"{1000 * seconds:,.{0 if seconds >= 0.01 else 2}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="*")
    parser.add_argument("--results", type=Path)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--without", metavar="PEER", help="leave out a slow peer, wherever there is another")
    parser.add_argument("--no-run", action="store_true")
    options = parser.parse_args()
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    for group, cases in GROUPS.items():
        for name, make in cases.items():
            if not options.no_run and (not options.only or {group, f"{group}/{name}"} & {*options.only}):
                results.setdefault(group, {})[name] = run(make(), options.without)
                if options.results:
                    options.results.write_text(json.dumps(results, indent=1))
    print(table(results))
    for name, case in results.get("Wide", {}).items():
        rate = case["products"] / case["ours"] / 1e9
        print(f"{name}: as fast as a full scan at {rate:,.0f} billion multiply-adds a second")
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
