"""Tune gradient boosting within a budget of energy. Needs `pip install codecarbon`.

CodeCarbon reads the processor's energy counters where it may, and estimates them elsewhere.
"""

from codecarbon import OfflineEmissionsTracker
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import cgrl

JOULES_IN_A_KWH = 3.6e6

x_train, x_valid, y_train, y_valid = train_test_split(*load_digits(return_X_y=True), random_state=0)
space = {
    "max_iter": cgrl.Int(8, 256, log=True),
    "learning_rate": cgrl.Float(0.02, 1, log=True),
    "max_leaf_nodes": cgrl.Int(2, 64, log=True),
}
tracker = OfflineEmissionsTracker(country_iso_code="FRA", output_methods=[], log_level="error")
optimizer = cgrl.Optimizer(space, seed=0, cost_budget=200.0, objectives={"accuracy": "maximize"})

while optimizer.cost_left > 0 and len(optimizer.history) < 30:
    trial = optimizer.ask()
    tracker.start_task()
    model = HistGradientBoostingClassifier(**trial.config).fit(x_train, y_train)
    joules = tracker.stop_task().energy_consumed * JOULES_IN_A_KWH
    optimizer.tell(trial, {"accuracy": model.score(x_valid, y_valid)}, cost=joules)
tracker.stop()

print(f"{len(optimizer.history)} trials, and the best was {optimizer.best_config}")
print(f"validation accuracy {optimizer.best_value:.3f}")
