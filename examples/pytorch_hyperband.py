"""An Optuna script with Hyperband pruning. The sampler is the one line that is CGRL's."""

import optuna
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import cgrl

EPOCHS = 9

x, y = load_digits(return_X_y=True)
parts = train_test_split((x / 16).astype("float32"), y, stratify=y, random_state=0)
x_train, x_valid, y_train, y_valid = map(torch.as_tensor, parts)


def objective(trial):
    torch.manual_seed(0)
    layers, width = [], 64
    for index in range(trial.suggest_int("layers", 1, 3)):
        units = trial.suggest_int(f"units_{index}", 8, 128, log=True)
        layers += [nn.Linear(width, units), nn.ReLU()]
        width = units
    network = nn.Sequential(*layers, nn.Linear(width, 10))
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    if trial.suggest_categorical("optimiser", ["adam", "sgd"]) == "adam":
        optimiser = torch.optim.Adam(network.parameters(), rate)
    else:
        momentum = trial.suggest_float("momentum", 0, 0.99)
        optimiser = torch.optim.SGD(network.parameters(), rate, momentum)
    for epoch in range(1, EPOCHS + 1):
        for batch in torch.randperm(len(x_train)).split(128):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x_train[batch]), y_train[batch]).backward()
            optimiser.step()
        accuracy = (network(x_valid).argmax(dim=1) == y_valid).float().mean().item()
        trial.report(accuracy, epoch)
        if epoch < EPOCHS and trial.should_prune():
            raise optuna.TrialPruned
    return accuracy


study = optuna.create_study(
    study_name="digits",
    direction="maximize",
    sampler=cgrl.CGRLSampler(seed=0),
    pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=EPOCHS),
)
study.optimize(objective, n_trials=30)
print(study.best_params)
print(f"validation accuracy {study.best_value:.3f}")
