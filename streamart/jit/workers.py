"""Compilation in worker processes, since numba's compiler lock serializes threads.

A worker is this module run as a program. It reads pickled entry points from its standard input,
and writes one line for each: an empty one, or the cause of the failure.
"""

import contextlib
import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent import futures

from streamart.jit import cache
from streamart.jit.entry_points import EntryPoint
from streamart.jit.targets import CpuTarget


class CompileError(Exception):
    """A worker process could not add an entry point to the cache."""


def compile_in_workers(
    entry_points: Sequence[EntryPoint], target: CpuTarget, worker_count: int
) -> Generator[EntryPoint]:
    """Compile `entry_points` for `target`, starting them in order. Yield each once it is cached."""
    idle_workers: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def compile_in_idle_worker(entry_point: EntryPoint) -> EntryPoint:
        worker = idle_workers.get()
        try:
            if cause := _request_compile(worker, entry_point):
                raise CompileError(f"cannot compile {entry_point.name}: {cause}")
        finally:
            idle_workers.put(worker)
        return entry_point

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(target)) for _ in range(worker_count)]
        threads = stack.enter_context(futures.ThreadPoolExecutor(worker_count))
        for worker in workers:
            stack.callback(worker.kill)  # This runs first, and ends the requests in progress.
            idle_workers.put(worker)
        requests = [threads.submit(compile_in_idle_worker, entry) for entry in entry_points]
        for request in futures.as_completed(requests):
            yield request.result()


def _start_worker(target: CpuTarget) -> subprocess.Popen[bytes]:
    variables = {"NUMBA_CPU_NAME": target.name, "NUMBA_CPU_FEATURES": target.features}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C then reaches only the parent.
    )


def _request_compile(worker: subprocess.Popen[bytes], entry_point: EntryPoint) -> str:
    """Return the cause if `worker` fails to cache `entry_point`, or else an empty string."""
    assert worker.stdin
    assert worker.stdout
    with contextlib.suppress(BrokenPipeError):
        worker.stdin.write(pickle.dumps(entry_point))
    if response := worker.stdout.readline():
        return os.fsdecode(response).strip()
    return f"the worker process exited with status {worker.wait()}"


def _serve_requests() -> None:
    requests: queue.SimpleQueue[EntryPoint] = queue.SimpleQueue()

    def read_requests() -> None:
        try:
            # Not `sys.stdin`: Python aborts at exit if a daemon thread is blocked on that.
            with open(0, "rb") as pipe:
                while True:
                    requests.put(pickle.load(pipe))
        finally:  # The pipe is closed, so the parent has exited, perhaps during a compile.
            os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    gc.disable()  # A collection after a large compile takes a second.
    responses, sys.stdout = sys.stdout, sys.stderr  # numba's debug options print.
    while True:
        entry_point, cause = requests.get(), ""
        try:
            cache.save_machine_code(entry_point.cache_key, entry_point.compile())
        except OSError as error:
            cause = str(error)
        print(cause, file=responses, flush=True)


if __name__ == "__main__":
    _serve_requests()
