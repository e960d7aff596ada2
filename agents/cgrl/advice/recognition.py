"""Which priors apply to a space, and which of its parameters stand for theirs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cgrl.advice.vocabulary import AMBIGUOUS, FAMILIES, Reading, meanings, read_name, words_of
from cgrl_env.jit import Floats, Mask
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.prior_view import Branch, Match, PriorView
from cgrl_env.space import Choice, Parameter, Space
from cgrl_env.space.matching import Pair, choice_keys, namesakes, slots_of

_DRAWS = 256  # for each branch, roughly
_MAX_PATTERNS, _MAX_BRANCHES, _MAX_TIED = 64, 8, 3
_LEAST_SCORE, _TIE, _HINT_SCORE = 1.5, 0.2, 1.0
_LEAST_COVERAGE = 0.07  # with less of its range in the records, a name means something else

Names = dict[str, str]
"""From a space's names to a prior's."""


def likely_families(names: Collection[str], families: Collection[str]) -> dict[str, Names]:
    """The family that explains these names best, with any that tie with it."""
    readings = {name: reading for name in names if (reading := read_name(name)).stem}
    scored = {family: _explain(readings, family) for family in families}
    ranked = sorted(scored, key=lambda family: -scored[family][0])[:_MAX_TIED]
    least = max(_LEAST_SCORE, scored[ranked[0]][0] - _TIE) if ranked else 0
    return {family: scored[family][1] for family in ranked if scored[family][0] >= least}


def _explain(readings: Mapping[str, Reading], family: str) -> tuple[float, Names]:
    table, hints = meanings(family), set(FAMILIES[family].hints.split())
    known = {name: reading for name, reading in readings.items() if reading.stem in table}
    prefixes = Counter(reading.prefix for reading in known.values())
    chosen: dict[str, tuple[float, int, str]] = {}
    for name, (prefix, stem) in known.items():
        own, weight = table[stem]
        # A prefix of its own makes a common word another one: `ccp_alpha`, `focal_gamma`.
        if weight == AMBIGUOUS and prefix and prefixes[prefix] == 1 and hints.isdisjoint(prefix):
            continue
        # Of two names for one parameter, the surer wins, or else the one with the commoner prefix.
        if own not in chosen or (weight, prefixes[prefix]) > chosen[own][:2]:
            chosen[own] = weight, prefixes[prefix], name
    score = sum(weight for weight, _, _ in chosen.values())
    score += _HINT_SCORE * any(hints.intersection(prefix) for prefix in prefixes)
    return score, {name: own for own, (_, _, name) in chosen.items()}


@dataclass
class _Found:
    """Patterns of active parameters that are one model's, such as an SVM's kernels."""

    families: dict[str, Names]
    anchors: Mask

    def takes(self, families: Mapping[str, Names]) -> bool:
        if families.keys() != self.families.keys():
            return False
        merged = [self.families[family] | names for family, names in families.items()]
        return all(len(set(names.values())) == len(names) for names in merged)


def family_view(
    space: Space, families: Collection[str], prior_of: Callable[[str], Prior]
) -> PriorView | None:
    """Each branch of `space` gets the priors of the families that its parameters point to."""
    columns = {
        slot.name: slot.column if slot.choice < 0 else slot.choice
        for slot in slots_of(space)
        if _can_match(slot.name, space.parameters[space.names[slot.column]])
    }
    if not any(read_name(name).stem for name in columns):
        return None
    draws = _draws(space)
    active, found = space.legalise(draws).active, list[_Found]()
    patterns = Counter(map(bytes, active)).most_common(_MAX_PATTERNS)
    for pattern in (np.frombuffer(pattern, bool) for pattern, _ in patterns):
        names = [name for name, column in columns.items() if pattern[column]]
        if not (likely := likely_families(names, families)):
            continue
        anchors = np.isin(np.arange(len(space)), [columns[n] for ns in likely.values() for n in ns])
        if same := next((other for other in found if other.takes(likely)), None):
            same.families = {family: same.families[family] | likely[family] for family in likely}
            same.anchors &= anchors
        else:
            found.append(_Found(likely, anchors))
    branches, free = [], np.ones(len(draws), bool)
    for model in sorted(found[:_MAX_BRANCHES], key=lambda model: -model.anchors.sum()):
        members = free & active[:, model.anchors].all(axis=1)
        own = draws[members][:_DRAWS]
        matches = [
            match
            for family, names in model.families.items()
            if len(own) and (match := _within_reach(prior_of(family), space, names, own))
        ]
        if matches:
            branches.append(Branch(space, matches, model.anchors, own))
            free &= ~members
    return PriorView(space, branches) if branches else None


def _can_match(name: str, parameter: Parameter) -> bool:
    """Not a constant, nor words under a number's name, as scikit-learn's `learning_rate` can be."""
    is_words = isinstance(parameter, Choice) and float not in map(type, choice_keys(parameter))
    takes_words = read_name(name).stem in ("kernel", "bootstrap", "maxfeatures")
    return parameter.axis.levels != 1 and (takes_words or not is_words)


def _within_reach(prior: Prior, space: Space, names: Names, draws: Floats) -> Match | None:
    """Without the parameters whose values lie far from the prior's, if enough is left."""
    match = Match(prior, space, names.items())
    coverage = match.coverage(draws)
    slots = {slot.name: slot for slot in slots_of(space)}
    kept = {n: own for n, own in names.items() if coverage[slots[n].column] >= _LEAST_COVERAGE}
    if kept == names:
        return match
    return Match(prior, space, kept.items()) if likely_families(kept, [prior.family]) else None


def own_view(prior: Prior, space: Space) -> PriorView | None:
    """For a prior of no shipped family. It speaks for the whole space, branches and all."""
    draws = _draws(space)
    if not len(draws):
        return None
    branch = Branch(
        space,
        [Match(prior, space, own_names(space, prior.space))],
        np.zeros(len(space), bool),
        draws,
    )
    return PriorView(space, [branch]) if branch.columns.any() else None


def own_names(space: Space, known: Space) -> list[Pair]:
    """Namesakes, and then names that differ by a prefix or are aliases in the family of `known`."""
    ours, theirs = ([slot.name for slot in slots_of(s)] for s in (space, known))
    names = namesakes(ours, theirs)
    ends, own_ends = (
        {end: found[0] for end, found in _by_end(side).items() if len(found) == 1}
        for side in (ours, theirs)
    )
    pairs = [(name, own_ends[end]) for end, name in ends.items() if end in own_ends]
    for family, spellings in list(likely_families(theirs, FAMILIES).items())[:1]:
        spelled = {meaning: own for own, meaning in spellings.items()}
        aliases = likely_families(ours, [family]).get(family, {})
        pairs += [
            (name, spelled[meaning]) for name, meaning in aliases.items() if meaning in spelled
        ]
    for name, own in pairs:
        if all(name != taken and own != meaning for taken, meaning in names):
            names.append((name, own))
    return names


def _by_end(names: Sequence[str]) -> dict[str, list[str]]:
    """`clf__tol` ends in `tol`. A plain underscore marks no prefix: `max_depth` isn't `depth`."""
    found = defaultdict(list)
    for name in names:
        found["".join(words_of(re.split(r"__|[./]", name)[-1]))].append(name)
    return found


def describe(views: Sequence[PriorView]) -> str:
    """What was recognised, in one line. Empty for a cold start."""
    parts = []
    for view in views:
        for branch in view.branches:
            families = [match.prior.family for match in branch.matches]
            title = " or ".join(
                FAMILIES[f].title if f in FAMILIES else "the policy's tasks" for f in families
            )
            parts.append(f"{title} ({', '.join(branch.names)})")
    return "; ".join(parts)


def _draws(space: Space) -> Floats:
    count = _DRAWS * min(1 + 3 * int(space.has_children.sum()), _MAX_BRANCHES)
    return space.sample(count, np.random.default_rng(0))
