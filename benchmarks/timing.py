"""What every benchmark shares: timing, and a table of ratios."""

import math
import statistics
import time


def settle():
    """Wait for threads that spin after their work, which would slow the next contestant."""
    for _ in range(60):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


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
    settle()
    return min(times)


def once(work):
    """The time of one call, and its result."""
    start = time.perf_counter()
    result = work()
    duration = time.perf_counter() - start
    settle()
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
