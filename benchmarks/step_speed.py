"""An environment step on our surrogates, against the same step on scikit-learn's forest.

    python benchmarks/step_speed.py [--episodes 12]

Episodes have 100 steps and 80 trees. Each pair of rows shares its pool, instances and seeds.
"""

import argparse
import time

import gymnasium as gym
import numpy as np


def play(env_name: str, episodes: int, **settings: object) -> tuple[float, np.ndarray]:
    """CPU seconds a step, and each episode's final regret."""
    env = gym.make(f"cgrl_env:cgrl/{env_name}-v0", budget=100, center="incumbent", **settings)
    action, seconds, regrets = np.zeros(env.action_space.shape), 0.0, []
    for seed in range(-1, episodes):  # the first episode only loads the kernels
        instance = env.reset(seed=seed + 1)[1]["instance"]
        env.unwrapped.task.scale(instance)
        started = time.process_time()
        for _ in range(100 if seed >= 0 else 12):
            info = env.step(action)[-1]
        if seed >= 0:
            seconds += time.process_time() - started
            regrets.append(info["regret"])
    return seconds / episodes / 100, np.array(regrets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=["yahpo-lcbench", "yahpo-rbv2_xgboost"])
    parser.add_argument("--episodes", type=int, default=12)
    options = parser.parse_args()
    print("| environment | settings | ours, ms | scikit-learn, ms | ratio | regret | its regret |")
    print("|---|---|---|---|---|---|---|")
    for name in options.envs:
        for preset in ("paper", "default"):
            ours, our_regrets = play(name, options.episodes, preset=preset)
            theirs, their_regrets = play(name, options.episodes, preset=preset, surrogate="sklearn")
            regrets = [
                f"{r.mean():.1f} ± {r.std() / len(r) ** 0.5:.1f}"
                for r in (our_regrets, their_regrets)
            ]
            times = f"{1e3 * ours:.2f} | {1e3 * theirs:.1f} | {theirs / ours:.0f}x"
            print(f"| {name} | {preset} | {times} | {' | '.join(regrets)} |", flush=True)


if __name__ == "__main__":
    main()
