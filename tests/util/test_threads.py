import threading
import time
from threading import Barrier

import pytest

from speechnlp.util.threads import count_cores, map_in_threads


def test_count_cores_respects_cgroup_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert count_cores() == 1


def test_map_in_threads_joins_threads_after_error():
    initial_threads = set(threading.enumerate())
    with pytest.raises(ValueError, match="non-negative"):
        map_in_threads(time.sleep, [-1, 0.3, 0.3], "sleeps")
    assert set(threading.enumerate()) <= initial_threads


def test_map_in_threads_starts_highest_cost_first_and_preserves_result_order(monkeypatch):
    monkeypatch.setattr("speechnlp.util.threads.count_cores", lambda: 2)
    started_items = []
    barrier = Barrier(2, timeout=60)

    def negate_item(item):
        started_items.append(item)
        barrier.wait()
        return -item

    assert map_in_threads(negate_item, [1, 2, 4, 3], "jobs", cost=float) == [-1, -2, -4, -3]
    assert set(started_items[:2]) == {3, 4}
