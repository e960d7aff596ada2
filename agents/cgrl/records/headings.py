"""What a column's heading suggests. `roles.py` weighs it against the column's values."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from cgrl.records.layouts import Layout
from cgrl_env.space.matching import name_key

_BOOKKEEPING = re.compile(
    r"#|index|idx|no\.?|nr\.?|number|trial|run|experiment|sweep|title|name|(.+_)?(uu)?id|unnamed.*"
    r"|(trial|run|experiment|exp|sweep|job)_?(id|name|number|no)|state|status|notes?|remarks?"
    r"|comments?|description|tags?|user|owner|author|host(name)?|date(time)?(_.+)?|timestamp"
    r"|(created|updated|started|finished)(_at)?|(start|end)_time|(output|log|save|run)_?dir"
)
_METRICS = (
    r"loss|acc|accuracy|(au)?roc|auc|auprc|f1|score|err|error|r?mse|rmsle|mae|mape|r2|precision"
    r"|recall|logloss|nll|perplexity|ppl|bleu|rouge[12l]?|wer|cer|m?iou|dice|map\d*|ndcg|mrr|psnr"
    r"|ssim|fid|mcc|ece|sensitivity|specificity|reward|return|regret|top[15]|metric|objective"
    r"|result|time|runtime|walltime|duration|elapsed|latency|throughput|fps|[gmt]?flops?|flos|macs"
    r"|memory|mem|vram"
)
_SPLITS = r"train|training|val|valid|validation|dev|test|eval|cv|oof|holdout"
_UNITS = r"s|secs?|seconds|ms|mins?|minutes|h|hours|[kmg]i?b|pct|percent"
_QUALIFIERS = (
    r"best|final|last|mean|avg|std|median|total|peak|macro|micro|weighted|balanced|log|fit|wall"
    r"|inference|gpu|cpu|run|epoch|step|episode|metrics|summary|at|top|\d+"
)
_SETTINGS = (
    r"lr|rate|decay|wd|momentum|dropout|drop|batch|bs|size|depth|width|layers?|units|hidden|heads"
    r"|dim|channels|filters|kernel|epochs|warmup|alpha|beta\d?|gamma|lambda|eta|eps|epsilon|tau"
    r"|c|l1|l2|reg|penalty|tol|weight|coef|coeff|factor|scale|smoothing|temperature|margin|seed"
    r"|threshold|patience|clip|estimators|trees|leaves|leaf|subsample|neighbors|degree|optimizer"
    r"|activation|scheduler|solver|model|arch|architecture|backbone|tolerance"
)
# Either a setting or an outcome: a limit on time or the time taken, the last epoch or all epochs.
_EITHER = (
    r"params|parameters|nparams|epoch|step|iteration|iters?|iterations|timesteps|cost|norm|rank"
    r"|count|constraints?|violation|gap|speed|energy|power|usage|util|sparsity|entropy|kl|used"
)
_PROGRESS = r"epoch|step|global_step|iteration"


class Hint(Enum):
    NONE = auto()
    SETTING = auto()
    METRIC = auto()
    """A metric's name, which a setting may share: `precision` can be 16 or 32."""
    MEASURED = auto()
    """A metric on a split of the data, or in a unit."""
    EITHER = auto()


def find_heading(name: str, headings: Iterable[str]) -> str | None:
    alike = [heading for heading in headings if name_key(heading) == name_key(name)]
    return name if name in alike else next(iter(alike), None)


def is_bookkeeping(heading: str, layout: Layout) -> bool:
    key = name_key(heading)
    return bool(_BOOKKEEPING.fullmatch(key) or re.fullmatch(layout.own, key))


def hint(heading: str, layout: Layout) -> Hint:
    """The last word says what a column is: `loss_weight` is a weight, and `val_loss` a loss."""
    key = name_key(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", heading))
    words = re.findall(r"[^\W_]+", key.replace("error_rate", "error"))

    def count(*patterns: str) -> int:
        return sum(bool(re.fullmatch("|".join(patterns), word)) for word in words)

    if count(_METRICS) and count(_METRICS, _SPLITS, _UNITS, _QUALIFIERS) == len(words):
        return Hint.MEASURED if count(_SPLITS, _UNITS) else Hint.METRIC
    if re.search(r"per_sec(ond)?$|/s(ec)?\)?$", key):
        return Hint.MEASURED
    if layout.is_tracker and re.fullmatch(rf"(.+/)?({_PROGRESS})", key):
        return Hint.MEASURED
    ends_as_setting = bool(words and re.fullmatch(_SETTINGS, words[-1]))
    if re.match(rf"({_SPLITS}|trainer|system|gradients|metrics|charts|rollout|time)/", key):
        return Hint.EITHER if ends_as_setting else Hint.MEASURED
    if re.match(r"(best|final|last|current|actual|stopped)_|(model|file)_size|size_\(?.b", key):
        return Hint.EITHER
    if ends_as_setting or key.endswith("lora_rank"):
        return Hint.SETTING
    if count(_METRICS) or (len(words) > 1 and words[0] != "min" and count(_UNITS)):
        return Hint.EITHER
    if re.match(r"(max|min)_", key):
        return Hint.SETTING
    if count(_EITHER, _SPLITS) or re.search(r"epochs_|_epochs_", key):
        return Hint.EITHER
    return Hint.SETTING if count(_SETTINGS) else Hint.NONE
