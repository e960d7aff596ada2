"""HyperQ-Opt, reconstructed: tabular Q-learning that walks a grid."""

from collections import defaultdict

import numpy as np

from cgrl.baselines.designs import grid_levels
from cgrl.baselines.problem import Problem

_LEVELS = 10
_RATE, _DISCOUNT = 0.5, 0.9
_EPSILON = (1.0, 0.05)
_FREE_MOVES = 200


def hyperq(problem: Problem) -> None:
    """An action moves one parameter one step, and its reward is the change in score.

    A cell's loss is remembered, so walking over it again costs no evaluation.
    """
    rng, space = np.random.default_rng(problem.seed), problem.space
    levels = grid_levels(space, _LEVELS)
    values: dict[bytes, np.ndarray] = defaultdict(lambda: np.zeros((len(space), 2)))
    losses: dict[bytes, float] = {}

    def visit(cell: np.ndarray) -> tuple[bytes, np.ndarray]:
        """The cell's state, and its legal actions as (parameter, down or up) pairs."""
        points, active, _ = space.legalise(((cell + 0.5) / levels)[None])
        state = points.tobytes()
        if state not in losses:
            losses[state] = problem.worst_if_failed(problem.evaluate_point(points[0]))
        return state, np.column_stack([cell > 0, cell < levels - 1]) & active.T

    cell = rng.integers(levels)
    state, legal = visit(cell)
    idle = 0
    while legal.any() and idle < 10 * _FREE_MOVES:
        known = len(losses)
        epsilon = np.interp(known, (0, problem.budget), _EPSILON)
        explore = idle > _FREE_MOVES or rng.random() < epsilon
        best = legal & (values[state] == values[state][legal].max())
        moves = np.argwhere(legal if explore else best)
        column, up = moves[rng.choice(len(moves))]
        cell[column] += 2 * up - 1
        after, legal = visit(cell)
        target = losses[state] - losses[after] + _DISCOUNT * values[after][legal].max()
        values[state][column, up] += _RATE * (target - values[state][column, up])
        state, idle = after, idle + 1 if len(losses) == known else 0
