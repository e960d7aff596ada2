"""Running jobs in parallel, saving each as it ends."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from multiprocessing.connection import Connection
from pathlib import Path

from tqdm import tqdm

from cgrl.benchmark.jobs import Job, Result
from cgrl_env.errors import InputError, require_extra

# One thread a job, so that workers don't compete and CPU times compare.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)


def run_jobs(
    jobs: Sequence[Job], folder: Path, workers: int, ray_address: str | None = None
) -> list[Result]:
    """The result of each job. Those that `folder` lacks, or that failed, are run."""
    results = [job.load(folder) for job in jobs]
    todo = [index for index, result in enumerate(results) if result is None or result["error"]]
    if todo:
        (folder / "jobs").mkdir(parents=True, exist_ok=True)
        pool = _RayPool(ray_address) if ray_address else _ProcessPool(min(workers, len(todo)))
        place = folder.resolve()
        threads = ThreadPoolExecutor(pool.size)
        try:
            futures = {threads.submit(pool.run, jobs[index], place): index for index in todo}
            done = len(jobs) - len(todo)
            for future in tqdm(
                as_completed(futures), total=len(jobs), initial=done, unit="job", disable=None
            ):
                index = futures[future]
                results[index] = future.result()
                jobs[index].save(folder, future.result())
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            pool.close()
    return [result for result in results if result is not None]


class _Worker:
    """A process of its own, so that a job that kills it takes no other job along."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end,))
        self.process.start()
        other_end.close()


class _ProcessPool:
    def __init__(self, size: int) -> None:
        self.size = size
        self._closed = False
        self._replaced = {name: os.environ.get(name) for name in ONE_THREAD}
        os.environ.update(ONE_THREAD)  # libraries read these as a worker imports them
        self._workers = [_Worker() for _ in range(size)]
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(size):
            self._idle.put(slot)

    def run(self, job: Job, folder: Path) -> Result:
        slot = self._idle.get()
        worker = self._workers[slot]
        try:
            worker.pipe.send((job, folder))
            return worker.pipe.recv()
        except EOFError, OSError:
            worker.process.join()
            if not self._closed:
                self._workers[slot] = _Worker()
            return {"error": f"The job's process died with exit code {worker.process.exitcode}."}
        finally:
            self._idle.put(slot)

    def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            worker.process.kill()
        for name, value in self._replaced.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner decides what Ctrl-C does
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        pipe.send(Job.run(*pipe.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class _RayPool:
    def __init__(self, address: str) -> None:
        require_extra("ray", "A cluster", "ray")
        import ray

        self._ray = ray
        try:
            ray.init(address, runtime_env={"env_vars": ONE_THREAD}, log_to_driver=False)
        except ConnectionError as error:
            raise InputError(f"No Ray cluster answers at {address}: {error}") from None
        self._run = ray.remote(num_cpus=1, max_retries=1)(Job.run)
        self.size = max(1, int(ray.cluster_resources().get("CPU", 1)))

    def run(self, job: Job, folder: Path) -> Result:
        try:
            return self._ray.get(self._run.remote(job, folder))
        except self._ray.exceptions.RayError as error:
            return {"error": str(error)}

    def close(self) -> None:
        self._ray.shutdown()
