"""What every benchmark shares: timing, and a table of ratios."""

import math
import statistics
import time

SPINNING = 0.15  # seconds, for which OpenBLAS's threads would go on to slow the next contestant


def seconds(work, *, budget=0.25, rounds=5):
    """The time of one call: the fastest of several rounds, after one call to warm up."""
    work()
    start = time.perf_counter()
    work()
    calls = max(1, int(budget / rounds / (time.perf_counter() - start)))
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - start) / calls)
    time.sleep(SPINNING)
    return min(times)


def once(work):
    """The time of one call, and its result."""
    start = time.perf_counter()
    result = work()
    duration = time.perf_counter() - start
    time.sleep(SPINNING)
    return duration, result


def shown(duration):
    unit = min(max(math.floor(math.log10(duration) / 3), -2), 0)
    return f"{duration / 1000.0**unit:.3g} {['s', 'ms', 'µs'][-unit]}"


class Table:
    """Prints Markdown rows as they come: our time, the fastest peer's, and their ratio."""

    def __init__(self, title):
        self.ratios = []
        print(f"\n### {title}\n")
        print("| Work | thalweg | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")

    def row(self, work, ours, peers):
        peer = min(peers, key=peers.get)
        self.ratios.append(ratio := peers[peer] / ours)
        print(
            f"| {work} | {shown(ours)} | {peer} | {shown(peers[peer])} | {ratio:.2f}× |", flush=True
        )

    def summary(self):
        mean = statistics.geometric_mean(self.ratios)
        print(f"\nGeometric mean {mean:.2f}×, lowest {min(self.ratios):.2f}×.", flush=True)
