"""The one loop that shares files among workers, on this machine or on a cluster."""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from speechnlp.corpus import pools, shipping
from speechnlp.corpus.job import Job
from speechnlp.corpus.journal import Rows

Outcomes = Generator[tuple[str, Rows | str]]
KILLED = "kills the process that scores it, perhaps for want of memory"
PATIENCE_SECONDS = 1  # after which the pool is asked again whether it still has workers


def outcomes(job: Job, names: Sequence[str], jobs: int, scheduler: str | None) -> Outcomes:
    """Yield each file's rows, or the reason why it has none, as they are finished."""
    if not names or (jobs == 1 and not scheduler):
        yield from ((name, job(name)) for name in names)
        return
    packed, waiting, suspects = shipping.pack(job), deque(names), deque[str]()
    while queue := suspects or waiting:
        running: dict[Future, str] = {}
        size = min(jobs, len(queue))
        try:
            with pools.cluster(scheduler) if scheduler else pools.processes(size) as pool:
                yield from _share(pool, packed, queue, running, alone=queue is suspects)
        except BrokenExecutor:  # a process died, so the files in flight are tried one by one
            if queue is suspects:
                yield from ((name, KILLED) for name in running.values())
            else:
                suspects.extend(running.values())


def _share(
    pool: pools.Pool, packed: bytes, queue: deque[str], running: dict[Future, str], alone: bool
) -> Outcomes:
    while queue or running:
        room = 1 if alone else pool.capacity()
        while queue and len(running) < room:
            running[pool.submit(packed, queue[0])] = queue[0]
            queue.popleft()
        for future in wait(running, PATIENCE_SECONDS, FIRST_COMPLETED).done:
            try:
                outcome = future.result()
            except pool.killed:
                outcome = KILLED
            yield running.pop(future), outcome
