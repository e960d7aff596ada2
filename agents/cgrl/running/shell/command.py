"""A command as an objective: it runs once for each trial, and prints its metrics as JSON."""

import json
import math
import shlex
import signal
import subprocess
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cgrl.running.minimize import running_trial
from cgrl.running.shell.job import Job
from cgrl.running.shell.template import Template
from cgrl_env.errors import InputError
from cgrl_env.space import Config
from cgrl_env.urls import hide_passwords

MAX_METRICS = 1_000
_MAX_STEP = 2**31 - 1
_MAX_QUOTED = 200

Metrics = dict[str, float]


class CommandFailed(InputError):
    """It fails one trial."""


class Command:
    """
    Args:
        objectives: the metrics that a line needs to count as a step.
        limited: the other metrics that each trial has to print.
        logs: a folder, which gets a file for each trial.
        timeout: the seconds that a trial may take.
    """

    def __init__(
        self,
        template: Template,
        objectives: Sequence[str],
        limited: Sequence[str],
        logs: Path,
        timeout: float | None,
    ) -> None:
        self._template, self._logs, self._timeout = template, logs, timeout
        self._objectives, self._needed = set(objectives), [*objectives, *limited]
        self._jobs: set[Job] = set()
        self._lock, self._is_closed = threading.Lock(), False

    def objective(self, config: Config) -> Generator[Metrics, None, Metrics]:
        """Yields each line with a step, and returns the last value of each metric."""
        trial = running_trial()
        arguments = self._template.fill(config, trial.number)
        log = self._logs / f"trial-{trial.number}.log"
        log.write_text(f"$ {hide_passwords(shlex.join(arguments))}\n", "utf-8", "replace")
        job = Job(arguments, log)
        trial.set_user_attr("log", str(log.absolute()))
        try:
            with self._lock:
                self._raise_if_closed()
                self._jobs.add(job)
            return (yield from self._metrics(job))
        except CommandFailed as error:
            self._raise_if_closed()
            raise CommandFailed(hide_passwords(f"{error} Its log is {log}")) from None
        finally:
            job.stop()
            self._jobs.discard(job)

    def close(self) -> None:
        """Stop the trials that other threads are running, and start no more."""
        with self._lock:
            self._is_closed = True
        if jobs := list(self._jobs):
            with ThreadPoolExecutor(len(jobs)) as pool:  # each may take its time to end
                pool.map(Job.stop, jobs)

    def _raise_if_closed(self) -> None:
        if self._is_closed:  # the configuration isn't to blame
            raise KeyboardInterrupt

    def _metrics(self, job: Job) -> Generator[Metrics, None, Metrics]:
        latest: Metrics = {}
        try:
            for line in job.run(self._timeout):
                metrics = self._parse(line)
                latest |= metrics
                if len(latest) > MAX_METRICS:
                    raise CommandFailed(f"The command printed over {MAX_METRICS:,} metrics.")
                if "step" in metrics and metrics.keys() >= self._objectives:
                    yield _as_step(metrics)
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"The command was stopped after {self._timeout:g} s.") from None
        except subprocess.CalledProcessError as error:
            words = _last_words(job.tails["stderr"].strip() or job.tails["stdout"])
            raise CommandFailed(f"The command {_ending(error.returncode)}.{words}") from None
        except (OSError, UnicodeEncodeError) as error:
            raise CommandFailed(f"The command couldn't run: {error}.") from None
        for name in self._needed:
            if name not in latest:
                example, words = json.dumps({name: 1}), _last_words(job.tails["stdout"])
                raise CommandFailed(f"The command printed no line such as {example}.{words}")
        return {name: v for name, v in latest.items() if name != "step" or name in self._needed}

    def _parse(self, line: bytes) -> Metrics:
        try:
            content: Any = json.loads(line.decode("utf-8-sig", "replace"), parse_int=float)
        except ValueError, RecursionError:
            return {}
        metrics = {name: value for name, value in content.items() if isinstance(value, float)}
        for name in content.keys() & self._needed - metrics.keys():
            if content[name] is not None:
                raise CommandFailed(f"The command printed a value for {name} that is no number.")
            metrics[name] = math.nan  # JSON has no NaN, so most languages write null
        return metrics


def _as_step(metrics: Metrics) -> Metrics:
    if not (metrics["step"].is_integer() and 0 <= metrics["step"] <= _MAX_STEP):
        raise CommandFailed(f"A step is a whole number from 0 to 2**31 - 1, not {metrics['step']}.")
    return metrics


def _ending(status: int) -> str:
    if status > 0:
        return f"ended with exit status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _last_words(tail: bytes) -> str:
    lines = tail.decode(errors="replace").strip().splitlines()
    # Before the line is cut, or half of a URL might not be known for one.
    return f" Its last line: {hide_passwords(lines[-1])[:_MAX_QUOTED]!r}." if lines else ""
