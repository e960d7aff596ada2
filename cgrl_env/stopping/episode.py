"""A simulated study, as kernels that the environment steps and that training plays whole."""

import math
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.jit import Floats, Ints, exact_kernel
from cgrl_env.stopping.board import SIZE, Board, close, enter, may_stop, new_board, observe
from cgrl_env.stopping.curves import Pool
from cgrl_env.stopping.rungs import LATEST, LOWEST, POSITION, RUNG

_STATE = np.dtype(
    [
        ("trials", "i8"),  # that have ended
        ("report", "i8"),  # of the running trial; -1 before its first
        ("cursor", "i8"),
        ("cost", "f8"),
        ("reported", "f8"),  # the regret of the lowest loss that any trial reported
        ("finished", "f8"),  # the regret of the best finished trial
        ("is_over", "?"),
    ],
    align=True,
)


class Rules(NamedTuple):
    """What differs between studies, and is never shown to a policy. Costs are in full trainings."""

    budget: float
    start_cost: float = 0.0
    """What starting a trial costs."""
    guidance: float = 0.0
    """A stand-in for a sampler that learns: each trial is the best of 1 + guidance * cost draws."""
    scores_latest: bool = True
    """Whether a finished trial's result is its last loss, or else its lowest."""
    finished_share: float = 0.5
    """The weight of the best finished result in the regret. The lowest report has the rest."""


class Episode(NamedTuple):
    pool: Pool
    rules: Rules
    order: Ints
    """The curves in the order of their trials. Guidance rearranges those that are still to come."""
    state: Any
    board: Board
    ranked: Floats
    observation: Floats

    @classmethod
    def start(cls, pool: Pool, rules: Rules, order: Ints) -> Episode:
        state = np.array([(0, -1, 0, 0.0, 1.0, 1.0, False)], _STATE).view(np.recarray)[0]
        ranked = np.empty((int(pool.reports[..., RUNG].max()) + 1, len(order)))
        return cls(pool, rules, order.copy(), state, new_board(), ranked, np.zeros(SIZE))


@exact_kernel
def advance(episode: Episode, stop: bool) -> float:
    """Stop the running trial or not, and go on to the next decision. Returns the reward."""
    pool, rules, order, state, board, ranked, observation = episode
    reward = 0.0
    while not state.is_over:
        row, index = order[state.trials], state.report
        has_finished = index == pool.counts[row] - 1
        if stop or has_finished:
            result = math.nan
            if has_finished:
                result = pool.reports[row, index, LATEST if rules.scores_latest else LOWEST]
                regret = pool.regrets[row, index, int(rules.scores_latest)]
                state.finished = min(state.finished, regret)
            close(board, pool.lows[row], pool.reports[row, index], result)
            state.trials, state.report, stop = state.trials + 1, -1, False
            if state.trials == len(order):
                return reward + _spend(state, rules, math.inf)
            if rules.guidance:
                _guide(pool, rules, order, state)
            continue
        report, lows = pool.reports[row, index + 1], pool.lows[row]
        if index < 0:
            cost, entered = rules.start_cost + report[POSITION] / pool.training, -1
        else:
            cost = (report[POSITION] - pool.reports[row, index, POSITION]) / pool.training
            entered = int(pool.reports[row, index, RUNG])
        reward += _spend(state, rules, cost)
        if not state.is_over:
            state.report += 1
            state.reported = min(state.reported, pool.regrets[row, state.report, 0])
            enter(board, ranked, lows, entered + 1, int(report[RUNG]))
            if state.report < pool.counts[row] - 1 and may_stop(board, lows, report):
                observe(board, ranked, lows, report, observation)
                break
    return reward


@exact_kernel
def _spend(state: Any, rules: Rules, cost: float) -> float:
    """Minus the regret's integral over the root of the cost, as a share of the whole episode's."""
    state.is_over = state.cost + cost > rules.budget + 1e-9
    before, state.cost = state.cost, min(state.cost + cost, rules.budget)
    regret = state.reported + rules.finished_share * (state.finished - state.reported)
    return regret * (math.sqrt(before) - math.sqrt(state.cost)) / math.sqrt(rules.budget)


@exact_kernel
def _guide(pool: Pool, rules: Rules, order: Ints, state: Any) -> None:
    """Bring forward the best of a few of the remaining curves."""
    first, best, least = state.trials, state.trials, math.inf
    for _ in range(1 + int(rules.guidance * state.cost)):
        state.cursor += 1
        place = first + state.cursor % (len(order) - first)
        row = order[place]
        result = pool.reports[row, pool.counts[row] - 1, LATEST if rules.scores_latest else LOWEST]
        if result < least:
            best, least = place, result
    order[first], order[best] = order[best], order[first]
