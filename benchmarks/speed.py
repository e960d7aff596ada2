"""Time all that users call, each beside a peer, and print one table.

    python benchmarks/speed.py [--only GROUP ...]

Each side runs in a new process on one thread. Times are CPU times, unless a row says otherwise.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from cgrl.benchmark.runner import ONE_THREAD
from timings import commands, environments, goals, reading, stopping, tuning
from timings.row import run_side

GROUPS = {
    "start-up": commands.start_up_rows,
    "environments": environments.environment_rows,
    "training": environments.training_rows,
    "lora": environments.lora_rows,
    "tuning": tuning.rows,
    "goals": goals.rows,
    "command-line": commands.command_line_rows,
    "stopping": stopping.rows,
    "reading": reading.reading_rows,
    "learning": reading.learning_rows,
    "evaluating": commands.evaluating_rows,
}


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    os.environ.update(ONE_THREAD)
    context, measured = multiprocessing.get_context("spawn"), {}
    print("| what | ours | peer | its time | ours / peer | peak MB, ours and its |")
    print("|---" * 6 + "|")
    for group in parser.parse_args().only:
        for what, ours, peer, theirs, is_large in GROUPS[group]():
            for side in (ours, theirs):
                if repr(side) not in measured:
                    with ProcessPoolExecutor(1, context) as pool:
                        measured[repr(side)] = pool.submit(run_side, side).result()
            (time, peak), (its_time, its_peak) = measured[repr(ours)], measured[repr(theirs)]
            cells = what, shown(time), peer, shown(its_time), f"{time / its_time:.3g}"
            memory = f"{peak:.0f}, {its_peak:.0f}" if is_large else ""
            print(f"| {' | '.join(cells)} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
