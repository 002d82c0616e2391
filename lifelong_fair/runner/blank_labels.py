"""Estimates the blank labels of a task, so that the known ones do not stand for all of it.

Known labels are seldom a random sample: only the approved have one, or one outcome is known sooner.
A strategy that balanced their classes would move its threshold to the middle of them.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot, pad

# In log-odds: the spread that is taken for scores of unknown scale, and how far the model is
# expected to be wrong before any label is seen. The classes' levels are all but free.
SPREAD, DOUBT, LEVEL_DOUBT = 3.0, 0.4, 10.0
# A class is new if the known labels alone hold this many times what the model expected of it.
NEW_CLASS = 10
_RATE_ROUNDS = 30
_GOLDEN = (5**0.5 - 1) / 2


def log_odds_from(scores: Tensor) -> Tensor:
    """By row and class, at the classes' rates for which these are the best balanced decisions."""
    scores = _by_class(scores)
    lead = SPREAD * scores / _spread(scores)
    rates = one_hot(lead.argmax(1), lead.shape[1]).sum(0).add(1) / len(lead)
    for _ in range(_RATE_ROUNDS):
        rates = (lead + rates.log()).softmax(1).mean(0)
    return lead + rates.log()


def are_selected(y: Tensor, features: Tensor) -> bool:
    """Whether the features tell which rows have a label, and better than they tell the label.

    If chance or the outcome alone decides that, they do not, and the known labels balance fairly.
    """
    known = y.isfinite()
    chance = 0.5 + 3 * ((2 / known.sum() + 2 / (~known).sum()) / 12).sqrt()
    return _auc(features, known.long()) > max(float(chance), _auc(features[known], y[known].long()))


def first_log_odds(y: Tensor, features: Tensor, n_classes: int) -> Tensor:
    """Where there is no model yet: a logistic regression with no class weights."""
    from sklearn.linear_model import LogisticRegression

    x, known = features.double().numpy(), y.isfinite().numpy()
    fitted = LogisticRegression(max_iter=1000).fit(x[known], y[known].long().numpy())
    probabilities = torch.zeros(len(y), n_classes, dtype=torch.float64)
    probabilities[:, fitted.classes_] = torch.from_numpy(fitted.predict_proba(x))
    return probabilities.clamp(min=1e-9).log()


def _auc(features: Tensor, labels: Tensor) -> float:
    """Of a ridge regression on one half of the rows, on the other half."""
    x, truth = pad(features.double(), (1, 0), value=1), one_hot(labels).double()
    order = torch.randperm(len(x))
    taught, tested = order[::2], order[1::2]
    gram = x[taught].T @ x[taught] + torch.eye(x.shape[1])
    scores = x[tested] @ torch.linalg.solve(gram, x[taught].T @ truth[taught])
    ranks, truth = scores.argsort(dim=0).argsort(dim=0), truth[tested]
    own, others = truth.sum(0), (1 - truth).sum(0)
    by_class = ((ranks * truth).sum(0) - own * (own - 1) / 2) / (own * others)
    return float(by_class.nanmean().nan_to_num(0.5))


def completed(y: Tensor, log_odds: Tensor, features: Tensor) -> Tensor:
    """`y` with a label in every row. `log_odds` are what the model expected, before seeing `y`."""
    expected, known = _by_class(log_odds), y.isfinite().unsqueeze(1)
    given = one_hot(y.nan_to_num().long(), expected.shape[1]).double() * known
    logits = _updated(expected, features.double(), y)
    fitted, rates, least = logits.softmax(1), expected.softmax(1).mean(0), given.mean(0)
    if len(rates) > 2 and (least > NEW_CLASS * rates).any():
        return _drawn(given.where(known, fitted))
    # Known labels show which rows are better than others, but only bound the classes' rates.
    room = normalize((rates - least).relu(), p=1, dim=0)
    wanted = _at_rates(logits, least + (1 - least.sum()) * room)
    # Where they hold more of a class than those rates explain, the surplus goes to the others.
    kept = given * (wanted / fitted.clamp(min=1e-300)).clamp(max=1)
    moved = (1 - kept.sum(1, keepdim=True)) * normalize((wanted - fitted).relu(), p=1, eps=1e-300)
    return _drawn((kept + moved).where(known, wanted))


def _by_class(scores: Tensor) -> Tensor:
    return (pad(scores.unsqueeze(1), (1, 0)) if scores.ndim == 1 else scores).double()


def _spread(logits: Tensor) -> Tensor:
    """Of the difference between two classes' logits."""
    return (2 * (logits - logits.mean(0)).var(1).mean()).sqrt().clamp(min=1e-9)


def _updated(expected: Tensor, features: Tensor, y: Tensor) -> Tensor:
    """A logistic regression with no class weights, whose prior is centred on `expected`."""
    features = features - features.mean(0)
    features = features / features.square().sum(1).mean().sqrt().clamp(min=1e-9)
    columns = expected, (expected - expected.mean(0)) / _spread(expected), features
    sizes = (), (features.shape[1], expected.shape[1]), expected.shape[1:]
    slope, weights, levels = free = [expected.new_zeros(size) for size in sizes]
    taught, labels = [part[y.isfinite()] for part in columns], y[y.isfinite()].long()

    def logits(start: Tensor, standardised: Tensor, x: Tensor) -> Tensor:
        return start + DOUBT * (slope * standardised + x @ weights) + LEVEL_DOUBT * levels

    def cost() -> Tensor:
        prior = torch.stack([part.square().sum() for part in free]).sum() / 2
        return cross_entropy(logits(*taught), labels, reduction="sum") + prior

    _minimise(cost, free)
    return logits(*columns).detach()


def _at_rates(logits: Tensor, rates: Tensor) -> Tensor:
    """The probabilities, with each class's level moved until their means are `rates`."""
    levels = torch.zeros_like(rates)
    _minimise(lambda: (logits + levels).logsumexp(1).mean() - levels @ rates, [levels])
    return (logits + levels).softmax(1).detach()


def _minimise(cost: Callable[[], Tensor], free: list[Tensor]) -> None:
    solver = torch.optim.LBFGS(
        [part.requires_grad_() for part in free], max_iter=100, line_search_fn="strong_wolfe"
    )

    def evaluated() -> Tensor:
        solver.zero_grad()
        (value := cost()).backward()
        return value

    solver.step(evaluated)


def _drawn(probabilities: Tensor) -> Tensor:
    """Rows that are alike get evenly spread draws, which add less noise than random ones."""
    likeliest, label = probabilities.max(1)
    place = (label + likeliest).argsort(stable=True).argsort()
    draws = (torch.rand(()) + _GOLDEN * place.double()) % 1
    return (probabilities.cumsum(1)[:, :-1] < draws.unsqueeze(1)).sum(1).float()
