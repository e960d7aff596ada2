"""The program that `population.pbt` runs: one population, on a Ray of one CPU."""

import json
import random
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from cgrl.baselines.population import ROUNDS
from cgrl_env.space import Choice, Config, Space
from cgrl_env.tasks.real.datasets import load_data
from cgrl_env.tasks.real.models import MODELS, Network, held_out_losses
from cgrl_env.tasks.real.spaces import USER_SPACES
from cgrl_env.tasks.real.trained import MAX_ROWS

_FIXED = ("width", "depth", "epochs")  # a network that is copied keeps these


class Member(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._values = config["values"]
        settings = USER_SPACES[config["space"]].model_config(self._values)
        self._epochs = settings.pop("epochs", MODELS["mlp"].default_steps)
        self._data = load_data(config["instance"], MAX_ROWS)
        torch.manual_seed(0)
        self._network = Network(settings, self._data)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        start, end = (
            self._epochs * done // ROUNDS for done in (self.iteration, self.iteration + 1)
        )
        started = time.process_time()
        predictions = self._network.train(end - start).astype(float)
        loss, test_loss = held_out_losses(predictions, self._data)
        report = {"loss": loss, "test_loss": test_loss, "seconds": time.process_time() - started}
        report |= {"round": self.iteration + 1, "values": self._values}
        # The scheduler sorts by the score, which NaN would upset.
        return {"score": float(np.fmin(loss, np.inf)), "report": json.dumps(report)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        network = self._network
        state = network.layers.state_dict(), network.optimiser.state_dict()["state"]
        torch.save((*state, torch.get_rng_state()), Path(checkpoint_dir, "member.pt"))

    def load_checkpoint(self, checkpoint: Any) -> None:
        """The optimiser takes the saved moments, and keeps its mutated settings."""
        weights, moments, generator = torch.load(Path(checkpoint, "member.pt"))
        optimiser = self._network.optimiser
        self._network.layers.load_state_dict(weights)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        torch.set_rng_state(generator)


class _Reports(tune.Callback):
    def __init__(self) -> None:
        self.seen: list[dict[str, Any]] = []

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        self.seen.append(json.loads(result["report"]))


def _scheduler(name: str, rng: np.random.Generator) -> PopulationBasedTraining:
    """With Ray's defaults. It is synchronous, since the members take turns on one CPU."""
    space, arguments = USER_SPACES[name].space, USER_SPACES[name].arguments
    mutations = {
        key: list(p.options) if isinstance(p, Choice) else lambda key=key: _draw(space, rng)[key]
        for key, p in space.parameters.items()
        if arguments[key] not in _FIXED
    }

    def within_the_space(config: dict[str, Any]) -> dict[str, Any]:
        for key, value in config["values"].items():
            if not isinstance(parameter := space.parameters[key], Choice):
                low, high, step, _ = parameter.axis
                value = low + round((value - low) / step) * step if step else value
                config["values"][key] = parameter.value(min(max(value, low), high))
        return config

    return PopulationBasedTraining(
        "training_iteration",
        "score",
        "min",
        perturbation_interval=1,
        hyperparam_mutations={"values": mutations},
        custom_explore_fn=within_the_space,
        synch=True,
    )


def _draw(space: Space, rng: np.random.Generator) -> Config:
    return space.decode(space.sample(1, rng)[0])


def main(name: str, instance: str, size: int, seed: int, output: Path) -> None:
    random.seed(seed)  # the scheduler draws from it
    rng, reports = np.random.default_rng(seed), _Reports()
    members = [_draw(USER_SPACES[name].space, rng) for _ in range(size)]
    ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
    results = tune.Tuner(
        Member,
        param_space={"space": name, "instance": instance, "values": tune.grid_search(members)},
        tune_config=tune.TuneConfig(scheduler=_scheduler(name, rng), reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=str(output.parent),
            stop={"training_iteration": ROUNDS},
            callbacks=[reports],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()
    ray.shutdown()
    if results.errors:
        raise results.errors[0]
    output.write_text(json.dumps(reports.seen))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5]))
