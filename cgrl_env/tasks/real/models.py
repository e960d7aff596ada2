"""Training each kind of model on one thread, and scoring it as it grows.

A parameter that a configuration lacks has its library's default.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from cgrl_env.jit import Floats
from cgrl_env.space import Config
from cgrl_env.tasks.real.datasets import Data

Trainer = Callable[[Config, Data, Sequence[int]], Iterator[Floats]]
"""After each of so many rounds, trees or epochs, yields its predictions for the held-out rows:
a regression's values, or a probability for each class (or for the second of two)."""

_LEAST_PROBABILITY = 1e-7
_SVM_ROWS, _SVM_ITERATIONS = 2_000, 20_000  # its cost grows with the square of the rows


def _lightgbm(config: Config, data: Data, steps: Sequence[int]) -> Iterator[Floats]:
    import lightgbm

    settings = {
        "objective": {0: "regression", 2: "binary"}.get(data.classes, "multiclass"),
        "num_class": data.classes if data.classes > 2 else 1,
        "subsample_freq": 1,
        "num_threads": 1,
        "force_row_wise": True,
        "verbose": -1,
    } | config
    booster = lightgbm.Booster(settings, lightgbm.Dataset(*data.train, params=settings))
    margins = np.zeros(1)
    for start, end in pairwise([0, *steps]):
        known = booster.current_iteration()
        for _ in range(start, end):
            booster.update()
        if booster.current_iteration() > known:  # it adds no tree where no split pays
            margins = margins + booster.predict(data.held_out, known, raw_score=True, num_threads=1)
        yield _probabilities(margins) if data.classes else margins


def _xgboost(config: Config, data: Data, steps: Sequence[int]) -> Iterator[Floats]:
    import xgboost

    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(data.classes, "multi:softprob")
    settings = {"objective": objective, "num_class": data.classes * (data.classes > 2)}
    train = xgboost.QuantileDMatrix(*data.train, nthread=1)
    held_out = xgboost.DMatrix(data.held_out, nthread=1)
    booster = xgboost.Booster(settings | {"nthread": 1} | config, [train, held_out])
    for start, end in pairwise([0, *steps]):
        for step in range(start, end):
            booster.update(train, step)
        yield booster.predict(held_out)


def _growing(kind: str, size: str, **fixed: Any) -> Trainer:
    """A scikit-learn ensemble that `warm_start` lets grow."""

    def train(config: Config, data: Data, steps: Sequence[int]) -> Iterator[Floats]:
        from sklearn import ensemble

        family = getattr(ensemble, kind + ("Classifier" if data.classes else "Regressor"))
        model = family(warm_start=True, random_state=0, **fixed, **config)
        for step in steps:
            model.set_params(**{size: step}).fit(*data.train)
            yield (model.predict_proba if data.classes else model.predict)(data.held_out)

    return train


def _svm(config: Config, data: Data, steps: Sequence[int]) -> Iterator[Floats]:
    from sklearn.svm import SVC, SVR

    x, y = (values[:_SVM_ROWS] for values in data.train)
    if not data.classes:
        yield SVR(max_iter=_SVM_ITERATIONS, **config).fit(x, y).predict(data.held_out)
        return
    settings = {name: value for name, value in config.items() if name != "epsilon"}
    margins = SVC(max_iter=_SVM_ITERATIONS, **settings).fit(x, y).decision_function(data.held_out)
    # Temperature scaling turns margins into probabilities at almost no cost.
    best = optimize.minimize_scalar(
        lambda log: held_out_losses(_probabilities(margins / np.exp(log)), data)[0], bounds=(-5, 5)
    )
    yield _probabilities(margins / np.exp(best.x))


class Network:
    """The MLP and its optimiser. It draws from torch's global generator."""

    def __init__(self, config: Config, data: Data) -> None:
        import torch
        from torch import nn

        defaults = {"learning_rate": 1e-3, "weight_decay": 0.01, "dropout": 0.0, "batch_size": 64}
        config = defaults | {"width": 64, "depth": 2} | config
        self._data, self._batch_size = data, config["batch_size"]
        self._x, y = torch.tensor(data.train.x, dtype=torch.float32), torch.tensor(data.train.y)
        self._y = y.long() if data.classes else y.float()[:, None]
        self._criterion = nn.CrossEntropyLoss() if data.classes else nn.MSELoss()
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # weight decay breeds them, and they are slow

        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([self._x.shape[1], *[config["width"]] * config["depth"]]):
            self.layers += nn.Sequential(
                nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(config["dropout"])
            )
        self.layers.append(nn.Linear(config["width"], data.classes or 1))
        self.optimiser = torch.optim.AdamW(
            self.layers.parameters(),
            config["learning_rate"],
            weight_decay=config["weight_decay"],
            fused=True,
        )

    def train(self, epochs: int) -> Floats:
        """Returns the predictions for the held-out rows."""
        import torch

        self.layers.train()
        for _ in range(epochs):
            for batch in torch.randperm(len(self._x)).split(self._batch_size):
                self.optimiser.zero_grad()
                self._criterion(self.layers(self._x[batch]), self._y[batch]).backward()
                self.optimiser.step()
        with torch.no_grad():
            outputs = self.layers.eval()(torch.tensor(self._data.held_out, dtype=torch.float32))
        return (outputs.softmax(1) if self._data.classes else outputs[:, 0]).numpy()


def _mlp(config: Config, data: Data, steps: Sequence[int]) -> Iterator[Floats]:
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = Network(config, data)
        for start, end in pairwise([0, *steps]):
            yield network.train(end - start)


class Model(NamedTuple):
    train: Trainer
    library: str
    fidelity: str = ""
    """The parameter that counts rounds, trees or epochs."""
    default_steps: int = 1


MODELS = {
    "lightgbm": Model(_lightgbm, "lightgbm", "n_estimators", 100),
    "xgboost": Model(_xgboost, "xgboost", "n_estimators", 100),
    "histogram-boosting": Model(
        _growing("HistGradientBoosting", "max_iter", early_stopping=False),
        "sklearn",
        "max_iter",
        100,
    ),
    "random-forest": Model(
        _growing("RandomForest", "n_estimators"), "sklearn", "n_estimators", 100
    ),
    "svm": Model(_svm, "sklearn"),
    "mlp": Model(_mlp, "torch", "epochs", 12),
}


def learning_curve(
    model: Model, config: Config, data: Data, steps: Sequence[int] = ()
) -> Iterator[tuple[float, float]]:
    """The validation and test loss after each of `steps`; by default, where `config` ends."""
    settings = {name: value for name, value in config.items() if name != model.fidelity}
    steps = steps or [config.get(model.fidelity, model.default_steps)]
    with warnings.catch_warnings(action="ignore"):
        for predictions in model.train(settings, data, steps):
            yield held_out_losses(predictions.astype(float), data)


def _probabilities(margins: Floats) -> Floats:
    return special.expit(margins) if margins.ndim == 1 else special.softmax(margins, axis=1)


def held_out_losses(predictions: Floats, data: Data) -> tuple[float, float]:
    """Log loss, or the root of the mean squared error, on the validation and the test rows."""
    if not data.classes:
        return tuple(
            np.sqrt(((predictions - data.truth) ** 2).reshape(2, -1).mean(axis=1)).tolist()
        )
    if predictions.ndim == 1:
        predictions = np.column_stack([1 - predictions, predictions])
    right = predictions[np.arange(len(predictions)), data.truth.astype(int)]
    return tuple(
        (-np.log(np.maximum(right, _LEAST_PROBABILITY))).reshape(2, -1).mean(axis=1).tolist()
    )
