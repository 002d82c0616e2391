"""Which job a free worker gets next."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from typing import Generic, TypeVar

Job = TypeVar("Job")


class Queues(Generic[Job]):
    """Neighbouring jobs of equal `kin` go to one worker, until the others have nothing left."""

    def __init__(self, jobs: Iterable[Job], kin: Callable[[Job], object]) -> None:
        self._unclaimed = deque(deque(family) for _, family in groupby(jobs, kin))
        self._claimed: dict[Hashable, deque[Job]] = defaultdict(deque)

    def __bool__(self) -> bool:
        return bool(self._unclaimed) or any(self._claimed.values())

    def next_for(self, worker: Hashable) -> Job:
        if not self._claimed[worker]:
            self._claimed[worker] = self._unclaimed.popleft() if self._unclaimed else self._half()
        return self._claimed[worker].popleft()

    def _half(self) -> deque[Job]:
        """The later half of the longest queue, so that neighbours still share their fits."""
        longest = max(self._claimed.values(), key=len)
        return deque(reversed([longest.pop() for _ in range((len(longest) + 1) // 2)]))

    def take_back(self, worker: Hashable, job: Job) -> None:
        """`job`, and all that waited for `worker`, are the next to be claimed."""
        self._unclaimed.appendleft(deque([job, *self._claimed.pop(worker)]))
