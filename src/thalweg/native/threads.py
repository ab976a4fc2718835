"""How many threads to use, and long jobs spread over them."""

import functools
import os
from collections.abc import Callable, Sequence

from thalweg import checks


@functools.cache
def thread_count() -> int:
    """`THALWEG_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that we may use."""
    if chosen := os.environ.get("THALWEG_NUM_THREADS"):
        value = int(chosen) if chosen.isdecimal() else chosen
        return checks.count("THALWEG_NUM_THREADS", value, at_least=1)
    if (shared := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(shared))
    return os.process_cpu_count() or 1


def spread[T, R](
    work: Callable[[T], R], items: Sequence[T], abandon: Callable[[], None] = lambda: None
) -> list[R]:
    """`work` on every item, in threads. After Ctrl-C or an error, `abandon` hurries them home."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count(), thread_name_prefix="thalweg") as pool:
        try:
            return list(pool.map(work, items))
        except BaseException:
            abandon()
            pool.shutdown(cancel_futures=True)
            raise
