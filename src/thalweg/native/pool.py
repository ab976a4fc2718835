"""Threads that share jobs of a few microseconds, too short to wake a sleeping thread for.

Workers spin for a moment after each job and then sleep. Every thread has its own run of tasks,
which keeps their data in its cache, and then takes what is left of the others' runs. So the
caller never waits for a worker that is asleep, and no result depends on who ran what.
"""

import atexit
import os
import threading
from collections.abc import Sequence
from ctypes import addressof
from typing import Any

import numpy as np

from thalweg.native.kernels import PLAIN_PYTHON, Halt, Kernel, compiled
from thalweg.native.primitives import atomic_add, atomic_read, call, relax
from thalweg.native.structs import Address, Integers, check, struct
from thalweg.native.threads import thread_count

_LINE = 16  # counters lie this far apart, so that no two share a cache line
_JOB, _INSIDE, _TAKEN = 0, _LINE, 2 * _LINE  # the job's number is odd while open
_PATIENCE = 10_000  # turns of the waiting loop: about 0.2 ms


@struct
class Board:
    counters: Integers
    threads: int
    task: int = 0  # plain addresses, since the caller holds both until the job is done
    record: int = 0
    doubt: int = 0  # the task's glance at the record; 0 once `check` has passed it
    count: int = 0


@compiled
def _work(board: Board, thread: int) -> None:
    for turn in range(board.threads):
        owner = (thread + turn) % board.threads
        start = board.count * owner // board.threads
        stop = board.count * (owner + 1) // board.threads
        while True:
            index = start + atomic_add(board.counters, _TAKEN + _LINE * owner, 1)
            if index >= stop:
                break
            call(board.task, board.record, index)


@Kernel
def _attend(board: Board, thread: int) -> None:
    """Thread 0 opens a job and sees it done. The others help with jobs until none comes."""
    counters = board.counters
    if thread == 0:
        if board.doubt and call(board.doubt, board.record):
            raise Halt
        counters[_TAKEN::_LINE] = 0
        atomic_add(counters, _JOB, 1)
        _work(board, 0)
        atomic_add(counters, _JOB, 1)
        while atomic_read(counters, _INSIDE):
            relax()
        return
    waited, done = 0, 0
    while waited < _PATIENCE:
        job = atomic_read(counters, _JOB)
        if job % 2 and job != done:
            atomic_add(counters, _INSIDE, 1)
            if atomic_read(counters, _JOB) == job:
                _work(board, thread)
            atomic_add(counters, _INSIDE, -1)
            waited, done = 0, job
        waited += 1
        relax()


class _Pool:
    def __init__(self) -> None:
        self.busy = threading.Lock()
        self.workers: list[threading.Thread] = []
        self.asleep: list[threading.Lock] = []
        self.stopped = False

    def start(self) -> None:
        threads = thread_count()
        self.board = Board(counters=np.zeros(_TAKEN + _LINE * threads, np.int64), threads=threads)
        _attend.address(self.board)
        for thread in range(1, threads):
            worker = threading.Thread(target=self.serve, args=[thread], name="thalweg", daemon=True)
            worker.start()
            self.workers.append(worker)

    def serve(self, thread: int) -> None:
        bell = threading.Lock()
        bell.acquire()
        while True:
            self.asleep.append(bell)
            if self.stopped:
                return
            bell.acquire()
            _attend(self.board, thread)

    def wake(self) -> None:
        for _ in range(len(self.asleep)):
            self.asleep.pop().release()

    def stop(self) -> None:
        self.stopped = True
        self.wake()
        for worker in self.workers:
            worker.join(timeout=1)


_pool = _Pool()
atexit.register(lambda: _pool.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]


def run_alone(task: Kernel, record: Any, count: int) -> None:
    """Run `task(record, i)` for each i below `count`, on this thread."""
    task(record, 0, count)


def run_together(task: Kernel, record: Any, count: int) -> None:
    """Like `run_alone`, but on all threads, unless another caller has them."""
    if count < 2 or thread_count() == 1 or _pool.busy.locked() or PLAIN_PYTHON:
        return run_alone(task, record, count)
    with _pool.busy:
        if not _pool.workers:
            _pool.start()
        board, loaded = _pool.board, task.loaded(type(record))
        board.task, board.doubt = loaded.entry.value, loaded.doubt.value
        board.record, board.count = addressof(record), count
        if _pool.asleep:
            _pool.wake()
        if not _attend(board, 0):
            check(record)
            board.doubt = 0
            _attend(board, 0)
    return None


@struct
class Records:
    kernel: Address
    addresses: Integers


@Kernel
def _each(records: Records, index: int) -> None:
    call(records.kernel, records.addresses[index], 0)


def run_each(task: Kernel, records: Sequence[Any]) -> None:
    """Run `task(record)` for records of one kind, on all threads."""
    if PLAIN_PYTHON or len(records) == 1:
        list(map(task, records))
    else:
        kernel, *_ = map(task.address, records)  # which checks each one's arrays
        addresses = np.array([addressof(record) for record in records])
        run_together(_each, Records(kernel=kernel, addresses=addresses), len(records))


@Kernel
def _join_in(board: Board) -> None:
    _work(board, atomic_add(board.counters, _INSIDE, 1))


def run_with_openmp(parallel: Any, threads: int, task: Kernel, record: Any, count: int) -> None:
    """Like `run_together`, but on the threads of another library's `GOMP_parallel`."""
    if PLAIN_PYTHON:
        return run_alone(task, record, count)
    counters = np.zeros(_TAKEN + _LINE * threads, np.int64)
    board = Board(
        counters=counters,
        threads=threads,
        task=task.address(record).value,
        record=addressof(record),
        count=count,
    )
    parallel(_join_in.address(board).value, addressof(board), threads, 0)  # type: ignore[arg-type]
    return None
