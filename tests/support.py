"""Helpers that several test files share."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from cgrl import Choice, Float, Int, Space
from cgrl_env.search import Goal, Search, search_settings

ROOT = Path(__file__).parent.parent
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SCENARIOS = ["lcbench", "rbv2_xgboost", "rbv2_rpart", "iaml_glmnet", "iaml_super", "nb301"]


def python(*arguments, check=True, timeout=600, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def code_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    assert blocks
    return "\n".join(blocks)


def random_space(seed, finite=False):
    """Up to six parameters of every kind, some conditional on an earlier choice."""
    rng = np.random.default_rng(seed)
    parameters = {}
    for index in range(rng.integers(1, 5 if finite else 7)):
        parents = [(n, p) for n, p in parameters.items() if isinstance(p, Choice)]
        when = None
        if parents and rng.random() < 0.6:
            name, parent = parents[rng.integers(len(parents))]
            when = {name: parent.options[: rng.integers(1, 3)]}
        low = int(rng.integers(1, 50))
        kinds = [
            Choice(list("abc")[: rng.integers(2, 4)], when=when),
            Choice([None, True, (1, 2)], when=when),
            Int(-low, -low + 3, when=when),
            Int(low, low + 2, log=True, when=when),
            Int(0, 10, step=4, when=when),
            Float(0.1, 0.35, step=0.1, when=when),
            Float(-low, low / 3, when=when),
            Float(1e-7 * low, low, log=True, when=when),
        ]
        parameters[f"p{index}"] = kinds[rng.integers(6 if finite else 8)]
    return Space(dict(reversed(parameters.items())))


def run_search(space, loss, budget, seed=0, **settings):
    """Run the core on a function of a point, and return the search."""
    search = Search(space, Goal(budget), search_settings(**settings), seed)
    for _ in range(budget):
        point = search.propose().point
        search.finish(search.start(point), loss(point))
    return search


def cube(size):
    return Space({f"x{index}": Float(0, 1) for index in range(size)})


def distinct(configs):
    return len({repr(sorted(config.items())) for config in configs})


def write_corpus(folder):
    """Three splits in CHisIEC's format, in which the verb tells the relation."""
    rng = np.random.default_rng(0)
    verbs = {"lives in": "home", "leaves": "=away", "rules": "ruler", "sings of": "song"}
    for split, count in [("train", 120), ("validation", 40), ("test", 40)]:
        records = []
        for index in range(count):
            verb = list(verbs)[3 if index % 30 == 0 else index % 3]
            person, place = rng.choice(["Ann", "Bo", "Carlos"]), rng.choice(["Rome", "New York"])
            text = f"{'Well, ' * rng.integers(3)}{person} {verb} {place}."
            entities = [
                {"type": kind, "start": text.index(name), "end": text.index(name) + len(name)}
                for kind, name in [("PER", person), ("LOC", place)]
            ]
            relations = [{"type": verbs[verb], "head": 0, "tail": 1}]
            records.append({"tokens": text, "entities": entities, "relations": relations})
        (folder / f"{split}.json").write_text(json.dumps(records))
    return folder


@contextmanager
def serving(folder, handler=SimpleHTTPRequestHandler):
    """A local server for the files in `folder`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
