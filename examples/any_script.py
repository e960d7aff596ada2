"""A script for `cgrl tune`. It knows nothing of CGRL, and prints a line of JSON for each epoch.

cgrl tune --space examples/any_script.yaml --minimize error --budget 20 --report run.html -- \\
    python examples/any_script.py --rate {rate} --width {width} --solver {solver} \\
    --momentum {momentum}
"""

import argparse
import json

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=0.003)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--solver", default="adam")
parser.add_argument("--momentum", type=float, default=0.9)
options = parser.parse_args()

images, digits = load_digits(return_X_y=True)
train, held_out, train_digits, held_out_digits = train_test_split(
    images / 16, digits, random_state=0
)
model = MLPClassifier(
    [options.width],
    solver=options.solver,
    learning_rate_init=options.rate,
    momentum=options.momentum,
    random_state=0,
)
for epoch in range(1, 21):
    model.partial_fit(train, train_digits, classes=range(10))
    print(json.dumps({"step": epoch, "error": 1 - model.score(held_out, held_out_digits)}))
print(json.dumps({"accuracy": model.score(held_out, held_out_digits)}))
