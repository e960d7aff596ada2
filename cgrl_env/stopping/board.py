"""The standings of a study's trials at each rung, and what a stopping policy sees of them.

Training and real studies run these same kernels. Every feature is a rank, a ratio of two
differences in loss, or a ratio of two costs, so no unit or offset of the loss matters.
"""

import math
from typing import Any

import numpy as np

from cgrl_env.jit import Floats, exact_kernel
from cgrl_env.stopping.rungs import LATEST, LOWEST, POSITION, RUNG, RUNGS

OBSERVATION_VERSION = 1
FEATURES = (
    "share of a usual trial's steps that it has done",
    "the same, on a log scale",
    "trials ahead of it at this rung",
    "whether none is",
    "trials ahead of it at half as many steps",
    "trials that reached this rung",
    "trials ahead of the incumbent at this rung",
    "cost of the study so far",
    "share of that cost since the incumbent finished",
    "lag behind the incumbent at this rung, against what that still gained",
    "lag behind the leader at this rung, against the spread of the leaders",
    "gap to the incumbent's end, against what finished trials gained from this rung",
    "recent gain, against the gap to the incumbent's end",
    "recent gain, against the incumbent's",
    "recent gain, against the gain before it",
    "rise above its own lowest loss",
    "whether it holds the study's lowest loss",
    "how often this rung has ranked a trial and the incumbent wrongly",
)
SIZE = len(FEATURES)
_HALF = np.searchsorted(RUNGS, RUNGS / 2, "right") - 1  # the rung at half as many steps, or -1
_SAME = 1e-6  # relative: a value may have been through float32 on its way

Board = Any
"""A record of `_BOARD`. Its companion `ranked` has each rung's losses in order, a row each."""
_BOARD = np.dtype(
    [
        ("reached", "i8", len(RUNGS)),
        ("incumbent", "f8", len(RUNGS)),  # the best finished trial's lowest loss at each rung
        ("gains", "f8", len(RUNGS)),  # from each rung to their ends, summed over finished trials
        ("gainers", "f8", len(RUNGS)),
        ("duels", "f8", len(RUNGS)),  # trials that went on, compared with the incumbent
        ("upsets", "f8", len(RUNGS)),  # those whose order then changed
        ("finished", "i8"),
        ("finished_cost", "f8"),
        ("longest", "f8"),
        ("cost", "f8"),
        ("cost_at_incumbent", "f8"),
        ("best_result", "f8"),
        ("best_low", "f8"),  # the incumbent's lowest loss
        ("lowest", "f8"),  # of any trial that has ended
        ("scores_latest", "?"),  # whether a trial's result is its latest loss, not its lowest
    ],
    align=True,
)


def new_board() -> Board:
    return np.zeros(1, _BOARD).view(np.recarray)[0]


@exact_kernel
def enter(board: Board, ranked: Floats, lows: Floats, start: int, end: int) -> None:
    """Rank a trial at the rungs from `start` to `end`, both included."""
    for rung in range(start, end + 1):
        loss = lows[rung]
        if not math.isnan(loss):
            place = board.reached[rung]
            while place and ranked[rung, place - 1] > loss:
                ranked[rung, place] = ranked[rung, place - 1]
                place -= 1
            ranked[rung, place] = loss
            board.reached[rung] += 1


@exact_kernel
def close(board: Board, lows: Floats, report: Floats, result: float) -> None:
    """End a trial at that report. `result` is what it returned, or NaN if it didn't finish."""
    position, lowest, latest, top = report[POSITION], report[LOWEST], report[LATEST], report[RUNG]
    board.lowest = min(board.lowest, lowest) if board.cost else lowest
    board.cost += max(position, 1.0)
    if board.finished and top >= 0:
        is_ahead = lows[int(top)] < board.incumbent[int(top)]
        for rung in range(_HALF[int(top)] + 1):
            board.duels[rung] += 1
            board.upsets[rung] += (lows[rung] < board.incumbent[rung]) != is_ahead
    if math.isnan(result):
        return
    if latest - lowest > _SAME * abs(latest):
        board.scores_latest = abs(result - latest) <= _SAME * abs(latest)
    for rung in range(int(top) + 1):
        if not math.isnan(lows[rung]):
            board.gains[rung] += lows[rung] - lowest
            board.gainers[rung] += 1
    result = latest if board.scores_latest else lowest
    if not board.finished or result < board.best_result:
        board.incumbent[:] = lows
        board.best_result, board.best_low, board.cost_at_incumbent = result, lowest, board.cost
    board.finished += 1
    board.finished_cost += max(position, 1.0)
    board.longest = max(board.longest, position)


@exact_kernel
def may_stop(board: Board, lows: Floats, report: Floats) -> bool:
    """False where stopping has no grounds, would save nothing, or may lose the best result."""
    result = report[LATEST] if board.scores_latest else report[LOWEST]
    if not board.finished or report[RUNG] < 0 or report[POSITION] == board.longest:
        return False
    return result >= board.best_result and not _may_catch_up(board, lows, report)


@exact_kernel
def _may_catch_up(board: Board, lows: Floats, report: Floats) -> bool:
    """Whether it would pass the incumbent, if each doubling of its steps gained as the last did.

    A sampler learns to avoid what is stopped, so it would never return to a slow starter.
    """
    rung = int(report[RUNG])
    half = _HALF[rung]
    if half < 0 or math.isnan(lows[half]):
        return True
    doublings = math.log2(board.finished_cost / board.finished / report[POSITION])
    gap = max(report[LOWEST] - board.best_low, 0.0)
    return doublings * (lows[half] - lows[rung]) > gap


@exact_kernel
def observe(board: Board, ranked: Floats, lows: Floats, report: Floats, out: Floats) -> None:
    """Fill `out` with the `FEATURES` of a trial that is entered and may be stopped."""
    rung, lowest = int(report[RUNG]), report[LOWEST]
    half, reached = _HALF[rung], board.reached[rung]
    quarter = _HALF[half]
    own, rival = lows[rung], board.incumbent[rung]
    usual = board.finished_cost / board.finished
    done = report[POSITION] / usual
    ahead = _ahead(ranked, rung, reached, own)
    gain = lows[half] - own
    gap = max(lowest - board.best_low, 0.0)
    rise = report[LATEST] - lowest
    spread = ranked[rung, min(reached - 1, 2 + reached // 8)] - ranked[rung, 0] if reached else 0.0

    out[0] = min(done, 2.0)
    out[1] = max(math.log(done) / 3, -2.0) + 1
    out[2] = math.log1p(ahead) / 2
    out[3] = ahead == 0
    out[4] = math.log1p(_ahead(ranked, half, board.reached[half], lows[half])) / 2
    out[5] = min(math.log(max(reached, 1)) / 2, 3.0) - 1
    out[6] = math.log1p(_ahead(ranked, rung, reached, rival)) / 2
    out[7] = min(math.log(board.cost / usual) / 2, 2.0) - 1
    out[8] = 1 - board.cost_at_incumbent / board.cost
    out[9] = _share(own - rival, rival - board.best_low)
    out[10] = _share(own - ranked[rung, 0], spread) if reached else 0.0
    out[11] = _share(gap, board.gains[rung] / max(board.gainers[rung], 1.0))
    out[12] = _share(gain, gap)
    out[13] = _contrast(gain, board.incumbent[half] - rival)
    out[14] = 0.0 if quarter < 0 else _contrast(gain, lows[quarter] - lows[half])
    out[15] = _share(rise, gain + gap)
    out[16] = lowest < board.lowest
    out[17] = 2 * (board.upsets[rung] + 0.5) / (board.duels[rung] + 2)


@exact_kernel
def _ahead(ranked: Floats, rung: int, count: int, loss: float) -> float:
    """How many of a rung's losses are below this one of them. Other equal ones count half."""
    total = 0
    for with_ties in (False, True):
        low, high = 0, count
        while low < high:
            middle = (low + high) // 2
            if ranked[rung, middle] < loss or (with_ties and ranked[rung, middle] == loss):
                low = middle + 1
            else:
                high = middle
        total += low
    return max(total - 1, 0) / 2


@exact_kernel
def _share(part: float, other: float) -> float:
    """From -1 to 1, and 0 where a curve has no value to compare."""
    whole = abs(part) + abs(other)
    return part / whole if whole > 0 else 0.0


@exact_kernel
def _contrast(own: float, other: float) -> float:
    return _share(own, other) - _share(other, own)
