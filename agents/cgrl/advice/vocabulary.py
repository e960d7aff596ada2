"""The names that libraries and people give to the parameters of each kind of model."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple


class Family(NamedTuple):
    title: str
    hints: str
    """Words that name it in a prefix."""
    names: dict[str, str]
    """For each parameter of its prior: "its library's names | other libraries' | ambiguous"."""
    never: str = ""
    """Names that rule it out."""


_ROUNDS = "n_estimators num_boost_round num_round num_rounds nrounds n_rounds"
_TREES = "num_trees n_trees ntrees ntree num_estimators"
_STEPS = "max_iter n_iter iterations rounds"
_RATE = "learning_rate eta shrinkage_rate lr learn_rate"
_DEPTH = "max_depth | tree_depth | depth"

FAMILIES = {
    "lightgbm": Family(
        "LightGBM",
        "lightgbm lgbm lgb",
        {
            "n_estimators": f"{_ROUNDS} num_iterations num_iteration | {_TREES} | {_STEPS}",
            "learning_rate": _RATE,
            "max_depth": _DEPTH,
            "num_leaves": "num_leaves num_leaf max_leaf | max_leaves max_leaf_nodes leaves",
            "min_child_samples": "min_child_samples min_data_in_leaf min_data_per_leaf min_data"
            " | min_samples_leaf",
            "subsample": "subsample bagging_fraction sub_row",
            "colsample_bytree": "colsample_bytree feature_fraction sub_feature"
            " | colsample rsm | max_features",
            "reg_alpha": "reg_alpha lambda_l1 l1_regularization | | l1 alpha",
            "reg_lambda": "reg_lambda lambda_l2 | l2_regularization l2_leaf_reg | l2 lambda",
        },
    ),
    "xgboost": Family(
        "XGBoost",
        "xgboost xgb",
        {
            "n_estimators": f"{_ROUNDS} | {_TREES} num_iterations | {_STEPS}",
            "learning_rate": _RATE,
            "max_depth": _DEPTH,
            "subsample": "subsample | bagging_fraction",
            "colsample_bytree": "colsample_bytree | feature_fraction colsample | colsample_bylevel",
            "reg_alpha": "reg_alpha | lambda_l1 | alpha l1",
            "reg_lambda": "reg_lambda | lambda lambda_l2 l2_leaf_reg | l2",
            "min_child_weight": "min_child_weight | min_sum_hessian_in_leaf",
            "gamma": "min_split_loss | min_split_gain min_gain_to_split | gamma",
        },
    ),
    "histogram-boosting": Family(
        "histogram boosting",
        "hgb hgbt hist histgb gbm",
        {
            "max_iter": "| max_iter n_estimators",
            "learning_rate": "learning_rate | lr",
            "max_depth": "max_depth",
            "max_leaf_nodes": "max_leaf_nodes",
            "min_samples_leaf": "min_samples_leaf",
            "max_features": "max_features",
            "l2_regularization": "l2_regularization | | l2",
        },
    ),
    "random-forest": Family(
        "random forest",
        "rf forest randomforest ranger extratrees",
        {
            "n_estimators": f"n_estimators | {_TREES}",
            "max_depth": _DEPTH,
            "min_samples_leaf": "min_samples_leaf | min_leaf min_bucket nodesize",
            "min_samples_split": "min_samples_split | min_split min_node_size",
            "max_features": "max_features | mtry_ratio",
            "bootstrap": "bootstrap",
        },
        never=f"{_RATE} num_leaves max_iter subsample min_child_weight colsample_bytree",
    ),
    "svm": Family(
        "SVM",
        "svm svc svr",
        {
            "C": "c | cost",
            "kernel": "kernel",
            "gamma": "| | gamma",
            "degree": "| | degree",
            "epsilon": "| | epsilon",
        },
    ),
    "mlp": Family(
        "neural network",
        "mlp nn net network optimizer optimiser",
        {
            "epochs": "epochs epoch train_epochs max_epochs | | max_iter",
            "learning_rate": "learning_rate lr learning_rate_init learn_rate init_lr max_lr",
            "weight_decay": "weight_decay wd | | alpha l2",
            "dropout": "dropout dropout_rate dropout_p dropout_prob drop_rate p_drop max_dropout",
            "batch_size": "batch_size minibatch_size | batch bs",
            "width": "hidden_size hidden_dim hidden_units units max_units neurons"
            " hidden_layer_sizes hidden_width | hidden | width",
            "depth": "layers | | depth",
        },
    ),
}
AMBIGUOUS = 0.5
_WEIGHTS = (1.0, 0.75, AMBIGUOUS)
# After one of these, a name is another quantity's: `log_lr`, `min_lr`, `lora_alpha`.
_QUALIFIERS = frozenset("log log2 log10 ln exp min max final end warmup decay lora".split())  # noqa: SIM905
_HINTS = frozenset(word for family in FAMILIES.values() for word in family.hints.split())


class Reading(NamedTuple):
    """A parameter's name, as `clf__max_depth`, split into a prefix and a known name."""

    prefix: tuple[str, ...]
    stem: str
    """With no separators, and empty if it is no known name."""


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


def read_name(name: str) -> Reading:
    words = words_of(name)
    if words[1:] and words[-1] in _HINTS:  # as in `max_depth_xgb`
        words.insert(0, words.pop())
    for start in range(len(words)):
        if (stem := "".join(words[start:])) in _stems():
            is_qualified = start > 0 and words[start - 1] in _QUALIFIERS
            return Reading(tuple(words[:start]), "" if is_qualified else stem)
    bare = re.sub(r"[_.]?l?\d+$", "", name)  # one layer's value, as in `n_units_l0`
    return Reading(tuple(words), "") if bare == name else read_name(bare)


@cache
def meanings(family: str) -> dict[str, tuple[str, float]]:
    """For each stem, the parameter that it names there, and how surely. Minus infinity is never."""
    found = {_stem(name): ("", -float("inf")) for name in FAMILIES[family].never.split()}
    for own, spellings in FAMILIES[family].names.items():
        for names, weight in zip(spellings.split("|"), _WEIGHTS, strict=False):
            found |= {_stem(name): (own, weight) for name in names.split()}
    return found


def _stem(name: str) -> str:
    return name.replace("_", "")


@cache
def _stems() -> frozenset[str]:
    return frozenset(stem for family in FAMILIES for stem in meanings(family))
