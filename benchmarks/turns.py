"""Pairing runs that cannot be cut into blocks. Linux only.

A shared machine's speed drifts by a fifth within seconds. Jobs that take short turns on one core all drift alike.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection
from typing import TypeVar

TURN = 0.02  # seconds: long enough for the caches to be warm

T = TypeVar("T")


def in_turns(jobs: Iterable[Iterator[T]], seconds: float) -> list[list[T]]:
    """What each endless job yields, in a forked process, until all have had so many seconds and yielded something."""
    forking = multiprocessing.get_context("fork")
    workers, results = [], list[list[T]]()
    try:
        for job in jobs:
            receiver, sender = forking.Pipe(duplex=False)
            process = forking.Process(target=_serve, args=(job, sender))
            process.start()
            os.kill(process.pid, signal.SIGSTOP)
            sender.close()  # so that a job that fails is noticed
            workers.append((process, receiver))
            results.append([])
        while seconds > 0 or not all(results):
            for (process, receiver), received in zip(workers, results, strict=True):
                os.kill(process.pid, signal.SIGCONT)
                time.sleep(TURN)
                while receiver.poll():
                    received.append(receiver.recv())
                os.kill(process.pid, signal.SIGSTOP)
            seconds -= TURN
    finally:
        for process, _ in workers:
            process.kill()
            process.join()
    return results


def _serve(job: Iterator[T], sender: Connection) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for result in job:
        sender.send(result)
