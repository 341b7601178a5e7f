"""The product's targets beside the peers: `python benchmarks/targets.py [--rounds N] [--tools ...] [workload ...]`.

It runs `overhead.py` and `reporting.py`, prints their tables, and ends with the one that sums them up.
"""

import platform

import overhead
import reporting

MOST_SLOWDOWN, MOST_ERROR_POINTS = 1.03, 2.0
FORMS = {"×": "{:.2f}×", "s": "{:.2f} s", "points": "{:.1f} points"}


def overhead_targets(results, tools):
    """Rows as `reporting.targets` gives them. Each peer has the figure of its own worst workload."""
    peers = [tool for tool in tools if tool in overhead.PEERS]

    def worst(tool):
        return max(((row[tool]["ratio"], name) for name, row in results.items() if tool in row), default=(None, ""))

    ratio, workload = worst("default")
    slowdown = {"figure": "slowdown by default", "value": ratio, "most": MOST_SLOWDOWN, "unit": "×", "worst": workload}
    rows = [slowdown | {"peers": {peer: worst(peer)[0] for peer in peers}}]
    if mixed := results.get("mixed_costs"):
        error = {"figure": "worst error in a line's share", "value": mixed["default"]["error"], "worst": ""}
        others = {peer: mixed.get(peer, {}).get("error") for peer in peers}
        rows.append(error | {"most": MOST_ERROR_POINTS, "unit": "points", "peers": others})
    return rows


def cells(row, peers):
    form = FORMS[row["unit"]].format

    def of_peer(peer):
        if peer not in row["peers"]:
            return ""
        return "fails" if row["peers"][peer] is None else form(row["peers"][peer])

    ours = form(row["value"]) + (f" ({row['worst']})" if row["worst"] else "")
    return [
        row["figure"],
        form(row["most"]),
        ours,
        "met" if row["value"] <= row["most"] else "MISSED",
        *map(of_peer, peers),
    ]


def main():
    parser = overhead.parser_for(__doc__)
    arguments = parser.parse_args()
    if "default" not in arguments.tools:
        parser.error("--tools must hold default")
    tools = overhead.usable(arguments.tools)
    slowdowns = overhead.measure_all(arguments.workloads, tools, arguments.rounds)
    overhead.report(slowdowns, tools)
    waits = reporting.measure()
    reporting.report(waits)

    peers = [tool for tool in tools if tool in overhead.PEERS]
    rows = overhead_targets(slowdowns, tools) + reporting.targets(waits)
    print(f"The targets, on Python {platform.python_version()}:\n")
    overhead.table(["figure", "at most", "jupyter_prof", "", *peers], [cells(row, peers) for row in rows])
    print(overhead.floor_text(slowdowns))
    if "plain" in tools:
        noise = max(abs(row["plain"]["ratio"] - 1) for row in slowdowns.values())
        print(f"Plain against plain was up to {noise:.0%} off.")
        if mixed := slowdowns.get("mixed_costs"):
            print(f"Between two plain runs, a line's share differed by {mixed['plain']['error']:.1f} points.")


if __name__ == "__main__":
    main()
