"""The linear model W = AB under each form of the constraint."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .factorisation import Problem, factorise
from .moments import Codes, Floats, Moments

Constraint = Literal["hard", "soft", "outputs", "none"]
MAX_ITERATIONS = 500
TOLERANCE = 1e-6
# A difference of means this small, beside the features' own spread, is rounding.
_ROUNDING = 1e-12
_NOTHING = 1e-10


class NothingToLearnWarning(UserWarning):
    """The constraint or the penalties leave every task with a constant prediction."""


@dataclass(frozen=True)
class LinearModel:
    """A representation and each task's model on it.

    Attributes
    ----------
    representation : (features, rank)
        A, so that a row's representation is A^T x.
    penalty
        A task's head minimises its sum of squared errors plus `penalty` |b|^2.
    fair_outputs
        Whether each task's own c is projected out of its features first.
    weights, intercepts
        A row and a number per task.
    objective
        Its value after each iteration.
    """

    representation: Floats
    penalty: float
    fair_outputs: bool
    weights: Floats
    intercepts: Floats
    objective: list[float]

    @classmethod
    def on(
        cls, representation: Floats, moments: Moments, penalty: float, fair_outputs: bool = False
    ) -> "LinearModel":
        """Ridge regression of each task of `moments` on a frozen representation."""
        problem = Problem(moments.gram, moments.cross, 0.0, penalty)
        if not fair_outputs:
            weights = problem.best_heads(representation) @ representation.T
        else:
            projections = _own_projections(moments)
            heads = _seen_through(projections, problem).best_heads(representation)
            weights = np.einsum("tij,tj->ti", projections, heads @ representation.T)
        intercepts = moments.y_mean - (moments.x_mean * weights).sum(1)
        return cls(representation, penalty, fair_outputs, weights, intercepts, [])

    def transferred(self, moments: Moments) -> "LinearModel":
        """The models of new tasks, on this representation."""
        return self.on(self.representation, moments, self.penalty, self.fair_outputs)

    def predict(self, x: Floats, task: Codes) -> Floats:
        scores: Floats = np.einsum("ij,ij->i", x, self.weights[task]) + self.intercepts[task]
        return scores


def fit_multitask(
    moments: Moments,
    constraint: Constraint,
    regularization: float,
    rank: int | None = None,
    fairness_weight: float = 1.0,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> LinearModel:
    """Minimise the mean squared error over rows plus regularization / 2 (|A|^2 + |B|^2).

    Every constraint is a change of features, after which the problem is the unconstrained one.
    """
    rows, ridge = moments.n_labelled, regularization / 2
    problem = Problem(
        moments.gram / rows, moments.cross / rows, float(moments.squares.sum()) / rows, ridge
    )
    basis = np.eye(len(moments.variation))
    if constraint == "hard":
        basis = _null_space(np.concatenate(moments.differences), moments)
    elif constraint == "soft":
        # With A = basis Z, ridge |A|^2 plus the penalty is ridge |Z|^2.
        values, vectors = np.linalg.eigh(moments.unfairness)
        basis = vectors / np.sqrt(1 + fairness_weight * values.clip(0) / ridge)
    elif constraint == "outputs":
        problem = _seen_through(_own_projections(moments), problem)
    # Directions without data would only slow the solves, and the rest come out uncorrelated.
    values, vectors = np.linalg.eigh(basis.T @ problem.gram.sum(0) @ basis)
    basis = basis @ vectors[:, values > _ROUNDING * np.trace(moments.gram.sum(0)) / rows]
    z, history = factorise(
        _seen_through(basis, problem), rank or len(basis), max_iterations, tolerance
    )
    model = LinearModel.on(basis @ z, moments, rows * ridge, constraint == "outputs")
    _warn_if_nothing_is_left(constraint, basis, history[-1], moments)
    return replace(model, objective=history)


def fit_single_task(moments: Moments, constrained: bool, regularization: float) -> LinearModel:
    """The same objective with A fixed at the identity: ridge regression, task by task."""
    identity = np.eye(len(moments.variation))
    return LinearModel.on(identity, moments, moments.n_labelled * regularization / 2, constrained)


def _seen_through(basis: Floats, problem: Problem) -> Problem:
    """`problem` on the features basis^T x. There may be a basis per task."""
    cross = (problem.cross[:, None] @ basis)[:, 0]
    return replace(problem, gram=basis.mT @ problem.gram @ basis, cross=cross)


def _null_space(differences: Floats, moments: Moments) -> Floats:
    _, values, directions = np.linalg.svd(differences)
    spread = np.sqrt(np.trace(moments.variation) / max(1, moments.n_labelled))
    basis: Floats = directions[(values > _ROUNDING * spread).sum() :].T
    return basis


def _own_projections(moments: Moments) -> Floats:
    bases = (_null_space(differences, moments) for differences in moments.differences)
    return np.stack([basis @ basis.T for basis in bases])


def _warn_if_nothing_is_left(
    constraint: Constraint, basis: Floats, objective: float, moments: Moments
) -> None:
    whole = np.trace(moments.variation)
    same = "so all rows of a task get the same prediction"
    if constraint == "hard" and np.trace(basis.T @ moments.variation @ basis) < _NOTHING * whole:
        message = (
            "The hard constraint leaves nothing to learn from: the tasks' group differences span "
            f"every direction in which the rows of a task differ, {same}. "
            "Use the soft form, constraint='soft'."
        )
    elif objective >= moments.squares.sum() / moments.n_labelled * (1 - _NOTHING) > 0:
        mend = {"hard": ", or use constraint='soft'", "soft": " or fairness_weight"}
        message = (
            f"The penalties leave nothing to learn from, {same}. "
            f"Lower regularization{mend.get(constraint, '')}."
        )
    else:
        return
    warnings.warn(message, NothingToLearnWarning, stacklevel=3)
