"""Group commit: requests queue for the single processor, and share one transaction."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from streamart.http import limits
from streamart.runtime import KeyedProcessor, ResponseOptions, Run
from streamart.runtime.progress import ProgressReporter

# A batch expected to be faster than this runs on the event loop, which saves two thread switches.
# A slower one would delay 503 responses and /health.
_MAX_INLINE_SECONDS = 0.05
_TARGET_BATCH_EVENTS = 100  # enough to amortize the fsync of a commit
_ENQUEUE_LOOP_ITERATIONS = 2  # of the event loop: a request is read in one, and queued in the next
_WAKEUP_INTERVAL_SECONDS = 0.25  # to report progress while idle

_flatten = itertools.chain.from_iterable


class ServiceUnavailableError(Exception):
    """The events were not accepted, and the client may retry."""


class _Job(NamedTuple):
    events: list[bytes]
    fields: list[Any]
    response_options: ResponseOptions | None
    responses: asyncio.Future[list[bytes]]


class RequestBatcher:
    """The request queue. Run `process_queue` as a task. If that fails, `fatal_error` is set."""

    def __init__(self, run: Run, progress: ProgressReporter) -> None:
        self._run, self._progress = run, progress
        self._jobs: deque[_Job] = deque()
        self._wakeup, self._processor_lock = asyncio.Event(), asyncio.Lock()
        self._seconds_per_event = _MAX_INLINE_SECONDS
        self._is_closing = False
        self.n_queued_events = 0
        self.fatal_error: Exception | None = None

    def submit_events(
        self, events: list[bytes], fields: list[Any], response_options: ResponseOptions | None
    ) -> asyncio.Future[list[bytes]]:
        """Queue `events`, and return a future that has their responses once they are durable."""
        if self.fatal_error or self._is_closing:
            raise ServiceUnavailableError("the service is stopping")
        if self.n_queued_events + len(events) > (limit := limits.MAX_QUEUED_EVENTS):
            raise ServiceUnavailableError(f"the queue is limited to {limit:,} events")
        job = _Job(events, fields, response_options, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self.n_queued_events += len(events)
        self._wakeup.set()
        return job.responses

    async def read_processor[T](self, read: Callable[[KeyedProcessor], T]) -> T:
        """Return `read(processor)`, called between two commits."""
        async with self._processor_lock:
            if self.fatal_error:
                raise ServiceUnavailableError("the service is stopping")
            return read(self._run.processor)

    async def process_queue(self) -> None:
        """Process jobs until `close` has been called and the queue is empty."""
        self._wake_periodically()
        jobs: list[_Job] = []
        try:
            while self._jobs or not self._is_closing:
                if not self._jobs:
                    self._wakeup.clear()
                    await self._wakeup.wait()
                await self._wait_for_more_jobs()
                async with self._processor_lock:
                    await self._process_jobs(jobs := self._dequeue_jobs())
                    self._progress.report_progress()
                await asyncio.sleep(0)  # Yield, to send responses and read requests.
        except Exception as error:
            self.fatal_error = error
            for job in (*jobs, *self._jobs):
                if not job.responses.done():
                    job.responses.set_exception(ServiceUnavailableError("the commit failed"))

    def close(self) -> None:
        self._is_closing = True
        self._wakeup.set()

    def _wake_periodically(self) -> None:
        self._wakeup.set()
        asyncio.get_running_loop().call_later(_WAKEUP_INTERVAL_SECONDS, self._wake_periodically)

    async def _wait_for_more_jobs(self) -> None:
        """Wait while the queue grows, since an fsync costs as much as several small requests."""
        n_jobs = 0
        while n_jobs < len(self._jobs) and self.n_queued_events < _TARGET_BATCH_EVENTS:
            n_jobs = len(self._jobs)
            for _ in range(_ENQUEUE_LOOP_ITERATIONS):
                await asyncio.sleep(0)

    def _dequeue_jobs(self) -> list[_Job]:
        jobs, n_events = [], 0
        while self._jobs and n_events < limits.MAX_REQUEST_EVENTS:
            jobs.append(self._jobs.popleft())
            n_events += len(jobs[-1].events)
        return jobs

    async def _process_jobs(self, jobs: list[_Job]) -> None:
        events = list(_flatten(job.events for job in jobs))
        fields = list(_flatten(job.fields for job in jobs))
        options = list(_flatten([job.response_options] * len(job.events) for job in jobs))
        start = time.monotonic()
        if len(events) * self._seconds_per_event < _MAX_INLINE_SECONDS:
            responses = iter(self._commit_events(events, fields, options))
        else:
            responses = iter(await asyncio.to_thread(self._commit_events, events, fields, options))
        if events:
            self._seconds_per_event = (time.monotonic() - start) / len(events)
        self.n_queued_events -= len(events)
        for job in jobs:
            job_responses = list(itertools.islice(responses, len(job.events)))
            if not job.responses.done():
                job.responses.set_result(job_responses)
        if self._run.needs_compaction:
            await asyncio.to_thread(self._run.compact_journal)

    def _commit_events(self, events: list[bytes], fields: Any, options: Any) -> list[bytes]:
        """Process `events` and sync to disk, since a client never resends after a response."""
        responses = self._run.process_events(events, fields, options)
        self._run.sync()
        return responses
