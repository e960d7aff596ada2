"""One scenario's ONNX model, which predicts the results of training."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.space import Choice, read_configspace
from cgrl_env.tasks.yahpo.data import blob_hash, catalog, unreadable


class Model:
    """Its `space` has all of the model's inputs, the instance and the fidelities included."""

    def __init__(self, scenario: str, folder: Path) -> None:
        self._source = scenario, folder
        facts = catalog()[scenario]
        self.outputs: list[str] = facts["outputs"]
        path = folder / "config_space.json"
        try:
            self.space = read_configspace(path)
            self._choices = np.array([self.space.names.index(name) for name in facts["x_cat"]])
            self._numbers = np.array([self.space.names.index(name) for name in facts["x_cont"]])
            path = folder / "encoding.json"
            self._read_codes(json.loads(path.read_bytes()), facts["x_cat"])
            path = folder / "model.onnx"
            self._open(path.read_bytes())
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise unreadable(path, error) from None

    def _read_codes(self, encoding: dict[str, dict[str, int]], names: list[str]) -> None:
        codes = []
        for name in names:
            parameter = self.space.parameters[name]
            if not isinstance(parameter, Choice):
                raise InputError(f"{name} should be categorical")
            codes.append([encoding[name][str(value)] for value in ["#na#", *parameter.options]])
        self._codes = np.concatenate(codes, dtype=np.int32)
        self._first_code = np.cumsum([0, *map(len, codes[:-1])])

    def _open(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._batch = 1 if self._session.get_inputs()[0].shape[0] == 1 else 512
        self.hash = blob_hash(content)
        self.predict(np.full((1, len(self.space)), np.nan))  # another scenario's model fails here

    def predict(self, numbers: Floats) -> Floats:
        """All outputs for each row of `numbers`, which are as `Space.numbers` gives them."""
        # An inactive parameter is "#na#" among the choices, and 0 among the numbers.
        x_cat = self._codes[
            np.fmax(numbers[:, self._choices] + 1, 0).astype(int) + self._first_code
        ]
        x_cont = numbers[:, self._numbers].astype(np.float32)
        x_cont[np.isnan(x_cont)] = 0
        outputs = np.empty((len(numbers), len(self.outputs)))
        for start in range(0, len(numbers), self._batch):
            rows = slice(start, start + self._batch)
            outputs[rows] = self._session.run(None, {"x_cat": x_cat[rows], "x_cont": x_cont[rows]})[
                0
            ]
        return outputs

    def __reduce__(self) -> tuple[object, tuple[str, Path]]:
        return load_model, self._source  # a session can't be pickled


@cache
def load_model(scenario: str, folder: Path) -> Model:
    return Model(scenario, folder)
