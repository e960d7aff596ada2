import numpy as np
import pytest

from cgrl import Choice, Float, InputError, Int, Space
from cgrl_env.search import PRESETS, Goal, Kind, Search, search_settings
from cgrl_env.search.acquisition import Acquisition, bound
from cgrl_env.search.region import Region
from support import cube, random_space, run_search
from test_space import walk


def bowl(point):
    return float(((point - 0.3) ** 2).sum())


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"surrogate": "none"}, {"pool_size": 1}], ids=repr
)
def test_nothing_repeats_while_a_new_configuration_exists(seed, settings):
    space = random_space(seed, finite=True)
    size = len(walk(space))
    search = run_search(space, bowl, size, seed, **settings)
    assert len(search.trials.points) == size
    assert not search.has_new_point()
    assert not search.propose().is_new


def test_the_last_points_of_a_lopsided_space_are_found():
    space = Space({"n": Int(1, 400, log=True)})
    assert len(run_search(space, bowl, 400).trials.points) == 400


def test_a_space_with_nothing_allowed_is_an_error():
    with pytest.raises(InputError, match="forbidden"):
        run_search(Space({"n": Int(1, 3)}, [{"n": [1, 2, 3]}]), bowl, 1)


def test_the_paper_preset_has_the_published_settings():
    paper = PRESETS["paper"]
    assert (paper.surrogate, paper.trees, paper.initial_design) == ("forest", 80, 8)
    assert (paper.beta_start, paper.beta_end, paper.gamma) == (1.0, 0.1, 0.05)
    assert (paper.refinements, paper.patience) == (0, 0)


def test_the_score_is_merit_deviation_and_novelty():
    class Linear:
        def predict(self, candidates):
            return candidates[:, 0], 1 - candidates[:, 0]

    known, scales = np.array([[0.5]]), cube(1).distance_scales
    acquisition = Acquisition([bound(Linear(), alpha=2, beta=3)], known, scales, gamma=5)
    scores = acquisition.scores(np.array([[0.2], [0.5]]))
    assert scores == pytest.approx([-2 * 0.2 + 3 * 0.8 + 5 * 0.3, -np.inf])


@pytest.mark.parametrize("surrogate", ["blend", "forest", "sklearn"])
def test_every_surrogate_beats_none(surrogate):
    def mean_best(**settings):
        searches = [run_search(cube(4), bowl, 35, s, preset="paper", **settings) for s in range(8)]
        return np.mean([search.ranking.best_loss for search in searches])

    assert mean_best(surrogate=surrogate, trees=10) < 0.8 * mean_best(surrogate="none")


@pytest.mark.parametrize("seed", range(5))
def test_the_initial_design_starts_in_the_middle_and_covers_the_branches(seed):
    branches = {f"x{kind}": Float(0, 1, when={"kind": [kind]}) for kind in "abcd"}
    space = Space({"kind": Choice(list("abcd"))} | branches)
    points = run_search(space, bowl, 4, seed).trials.points
    assert (points[0, 1:] == 0.5).all()
    assert len(set(points[:, 0])) == 4


@pytest.mark.parametrize(("center", "taken"), [("policy", True), ("online", False)])
def test_only_a_trained_policys_first_centers_are_evaluated_as_they_are(center, taken):
    search = Search(cube(2), Goal(20), search_settings(center=center), 0)
    proposal = search.propose(np.array([0.1, 0.9]))
    assert (proposal.point.tolist() == [0.1, 0.9]) is taken
    assert (proposal.kind == Kind.CENTER) is taken


def test_a_center_that_is_not_paying_gives_way_to_the_incumbent():
    search = run_search(cube(2), bowl, 7)
    for center, followed in [(np.array([0.31, 0.29]), True), (np.ones(2), False)]:
        search.propose(center)
        assert np.array_equal(search.last_center, center if followed else search.incumbent)


def test_proposals_stay_in_a_region():
    search = Search(cube(3), Goal(60), search_settings(), 0)
    region = Region(np.array([0.6, 0.0, 0.5]), np.array([0.9, 1.0, 0.5]))
    for _ in range(60):
        point = search.propose(region=region).point
        search.finish(search.start(point), bowl(point))
    assert region.contains(search.trials.points).all()
    assert search.incumbent == pytest.approx([0.6, 0.3, 0.5], abs=0.03)


def test_detours_find_a_branch_that_looks_bad_at_first():
    parameters = {f"{k}{i}": Float(0, 1, when={"kind": [k]}) for k in "ab" for i in range(3)}
    space = Space({"kind": Choice(["a", "b"])} | parameters)

    def loss(point):
        return 1 + bowl(point[1:4]) if point[0] < 0.5 else 40 * bowl(point[4:] - 0.55) ** 0.5 - 5

    def found(**settings):
        return sum(
            run_search(space, loss, 250, s, **settings).ranking.best_loss < 0 for s in range(10)
        )

    assert found() >= 8 > found(patience=0)


@pytest.mark.parametrize(("opening_loss", "turn"), [(-1.0, 1), (9.0, 4)])
def test_the_controls_go_on_only_if_the_first_beats_the_opening(opening_loss, turn):
    search = Search(cube(2), Goal(50), search_settings(initial_design=3, controls=4), seed=0)
    for step in range(9):
        point = search.propose(np.array([0.1, 0.1 * step])).point
        search.finish(search.start(point), opening_loss if step < 3 else point.sum())
        # Screening fits the beliefs, and the controls don't.
        assert bool(len(search.beliefs.targets)) is (step >= 3 + turn)
    assert search.trials.points[3].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "form", [float, lambda x: np.exp(20 * x), lambda x: 10 ** min(200 * x, 300), np.tanh]
)
def test_the_shape_of_the_loss_hardly_matters(form):
    searches = [run_search(cube(4), lambda point: form(bowl(point)), 50, s) for s in range(3)]
    assert np.median([bowl(search.incumbent) for search in searches]) < 1e-3


def test_a_few_parameters_are_found_among_many():
    searches = [run_search(cube(40), lambda point: bowl(point[:3]), 60, s) for s in range(3)]
    assert np.median([search.ranking.best_loss for search in searches]) < 1e-3
