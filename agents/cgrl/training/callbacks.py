"""What happens between training steps: logging, validating, saving and stopping."""

import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from tqdm import tqdm

from cgrl.advice.policy import Policy
from cgrl.training.algorithms import save_model
from cgrl.training.run_folder import RunFolder
from cgrl_env.files import replacing
from cgrl_env.reward import TERMS
from cgrl_env.search import Kind
from cgrl_env.search.offers import OFFERS


class SearchLog(BaseCallback):
    """Logs each reward term's mean per step, and how often each candidate and offer is picked."""

    def __init__(self, every: int) -> None:
        super().__init__()
        self._every = every
        self._totals: Counter[str] = Counter()
        self._steps = 0
        self._terms = [f"reward/{term}" for term in TERMS]

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            self._steps += 1
            self._totals[f"picked/{info['kind']}"] += 1
            if "offer" in info:
                self._totals[f"offer/{info['offer']}"] += 1
            for term in self._terms:
                self._totals[term] += info[term]
        if self._steps >= self._every:
            kinds = [f"picked/{kind.name.lower()}" for kind in Kind]
            offers = [f"offer/{offer}" for offer in OFFERS if "offer" in info]
            for name in [*self._terms, *kinds, *offers]:
                self.logger.record(name, self._totals[name] / self._steps)
            self._totals, self._steps = Counter(), 0
        return True


class Progress(BaseCallback):
    """Advances the bar, and ends training between two steps once `stop` is set."""

    def __init__(self, bar: tqdm, stop: threading.Event) -> None:
        super().__init__()
        self._bar, self._stop = bar, stop

    def _on_step(self) -> bool:
        self._bar.update(min(self.num_timesteps, self._bar.total) - self._bar.n)
        return not self._stop.is_set()


class Checkpoints(BaseCallback):
    """Validates now and then, and keeps both the best checkpoint and the last.

    `control` is the validation regret of the same search without centers.
    """

    def __init__(
        self,
        folder: RunFolder,
        export: Callable[[BaseAlgorithm], Policy],
        validate: Callable[[BaseAlgorithm], float],
        control: float,
        every: int,
        bar: tqdm,
    ) -> None:
        super().__init__()
        self._folder, self._export, self._validate = folder, export, validate
        self._control, self._every, self._bar = control, every, bar
        # A run of its own with the same tag, so that TensorBoard draws both in one chart.
        self._control_log = configure(str(folder.path / "without-centers"), ["tensorboard"])
        self._regrets = folder.read_validations()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if not self._regrets or self.model.num_timesteps >= max(self._regrets) + self._every:
            self._checkpoint()

    def _on_training_end(self) -> None:
        self._checkpoint()
        self._control_log.close()

    def _checkpoint(self) -> None:
        model, folder = self.model, self._folder
        save_model(model, folder.last_model)
        if isinstance(model, OffPolicyAlgorithm):
            with replacing(folder.replay_buffer) as file:
                model.save_replay_buffer(file)  # type: ignore[arg-type]
        regret = self._validate(model)
        if regret < min(self._regrets.values(), default=float("inf")):
            save_model(model, folder.model)
            self._export(model).save(folder.policy)
        self._regrets[model.num_timesteps] = regret
        folder.write_validations(self._regrets)
        shown = {
            "validation": regret,
            "best": min(self._regrets.values()),
            "control": self._control,
        }
        self._bar.set_postfix({name: f"{value:.2f}" for name, value in shown.items()})
        self.logger.record("validation/regret_without_centers", self._control)
        for log, value in [(self.logger, regret), (self._control_log, self._control)]:
            log.record("validation/regret", value)
            log.dump(model.num_timesteps)


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """An event that Ctrl-C or SIGTERM sets. A second signal acts as usual."""
    stop = threading.Event()
    on_main = threading.current_thread() is threading.main_thread()
    usual = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if on_main}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        stop.set()
        restore()

    for number in usual:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()
