"""Running jobs in parallel, saving each as it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Future,
    ProcessPoolExecutor,
    as_completed,
    wait,
)
from contextlib import closing
from multiprocessing.process import BaseProcess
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
    todo = {i: jobs[i] for i, result in enumerate(results) if result is None or result["error"]}
    if todo:
        (folder / "jobs").mkdir(parents=True, exist_ok=True)
        place, done = folder.resolve(), len(jobs) - len(todo)
        ended = _on_ray(todo, place, ray_address) if ray_address else _locally(todo, place, workers)
        with closing(ended):
            for i, result in tqdm(ended, total=len(jobs), initial=done, unit="job", disable=None):
                results[i] = result
                jobs[i].save(folder, result)
    return [result for result in results if result is not None]


def _locally(jobs: Mapping[int, Job], folder: Path, workers: int) -> Generator[tuple[int, Result]]:
    """A process that dies breaks its whole executor, so each worker is an executor of its own."""
    waiting = list(jobs)[::-1]
    processes: dict[ProcessPoolExecutor, BaseProcess] = {}
    running: dict[Future[Result], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                idle = processes.keys() - {executor for _, executor in running.values()}
                executor = idle.pop() if idle else _start_worker(processes)
                try:
                    future = executor.submit(jobs[waiting[-1]].run, folder)
                    running[future] = waiting.pop(), executor
                except BrokenExecutor:  # it died between two jobs
                    del processes[executor]
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, executor = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    executor.shutdown()
                    code = processes.pop(executor).exitcode
                    yield index, {"error": f"The job's process died with exit code {code}."}
                else:
                    yield index, future.result()
    finally:
        for executor in processes:
            executor.kill_workers()


def _start_worker(processes: dict[ProcessPoolExecutor, BaseProcess]) -> ProcessPoolExecutor:
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    others = set(multiprocessing.active_children())
    replaced = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)  # libraries read these as a worker imports them
    executor.submit(_follow_parent)
    for name in ONE_THREAD:
        del os.environ[name]
    os.environ.update(replaced)
    [processes[executor]] = set(multiprocessing.active_children()) - others
    return executor


def _follow_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner decides what Ctrl-C does
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _on_ray(jobs: Mapping[int, Job], folder: Path, address: str) -> Generator[tuple[int, Result]]:
    require_extra("ray", "A cluster", "ray")
    import ray

    try:
        ray.init(address, runtime_env={"env_vars": ONE_THREAD}, log_to_driver=False)
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}") from None
    try:
        run = ray.remote(num_cpus=1, max_retries=1)(Job.run)
        # Ray hides every GPU from a job that asks for none, and holds one that asks in vain.
        has_gpu = "GPU" in ray.cluster_resources()
        references = [
            run.options(num_gpus=int(has_gpu and job.instance.task.can_use_gpu)).remote(job, folder)
            for job in jobs.values()
        ]
        futures = {reference.future(): i for reference, i in zip(references, jobs, strict=True)}
        for future in as_completed(futures):
            crash = future.exception()
            yield futures[future], {"error": str(crash)} if crash else future.result()
    finally:
        ray.shutdown()
