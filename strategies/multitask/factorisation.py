"""Minimises sum_t loss_t(A b_t) + ridge (|A|^2 + |B|^2) by alternating exact solves."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from .moments import Floats

# Past this many entries of A, conjugate gradients beat factorising the normal equations.
_DIRECT_UNKNOWNS = 200
_SOLVE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Problem:
    """Task t's loss at w is w^T gram[t] w - 2 cross[t] . w; `constant` completes their sum."""

    gram: Floats
    cross: Floats
    constant: float
    ridge: float

    def objective(self, a: Floats, heads: Floats) -> float:
        weights = heads @ a.T
        loss = self.constant + np.vdot(weights, self._times_gram(weights) - 2 * self.cross)
        return float(loss + self.ridge * (np.vdot(a, a) + np.vdot(heads, heads)))

    def best_heads(self, a: Floats) -> Floats:
        """Ridge regression of each task on A^T x; a row per task."""
        normal = a.T @ self.gram @ a + self.ridge * np.eye(a.shape[1])
        return np.asarray(np.linalg.solve(normal, (self.cross @ a)[..., None])[..., 0], float)

    def best_representation(self, heads: Floats, start: Floats) -> Floats:
        """Solves sum_t gram[t] A b_t b_t^T + ridge A = sum_t cross[t] b_t^T."""
        (width, rank), size = start.shape, start.size
        wanted = (self.cross.T @ heads).ravel()
        if size <= _DIRECT_UNKNOWNS:
            outer = heads[:, :, None] * heads[:, None, :]
            blocks = np.tensordot(self.gram, outer, axes=(0, 0)).transpose(0, 2, 1, 3)
            normal = blocks.reshape(size, size) + self.ridge * np.eye(size)
            flat: Floats = cho_solve(cho_factor(normal, check_finite=False), wanted)
            return flat.reshape(width, rank)

        def apply(vector: Floats) -> Floats:
            a = vector.reshape(width, rank)
            return (self._times_gram(heads @ a.T).T @ heads + self.ridge * a).ravel()

        diagonal = (self.gram.diagonal(axis1=1, axis2=2).T @ heads**2).ravel() + self.ridge
        flat, _ = cg(
            LinearOperator((size, size), apply, dtype=float),
            wanted,
            start.ravel(),
            rtol=_SOLVE_TOLERANCE,
            M=LinearOperator((size, size), lambda vector: vector / diagonal, dtype=float),
        )
        return flat.reshape(width, rank)

    def _times_gram(self, weights: Floats) -> Floats:
        return (self.gram @ weights[..., None])[..., 0]


def factorise(
    problem: Problem, rank: int, max_iterations: int, tolerance: float
) -> tuple[Floats, list[float]]:
    """A, and the objective after each iteration. It draws no random number."""
    n_tasks, width = problem.cross.shape
    rank = min(rank, width, n_tasks)
    # The trace norm's own condition for an optimum at zero, which alternation would only near.
    if not rank or np.linalg.norm(problem.cross, 2) <= problem.ridge:
        return np.zeros((width, 0)), [problem.constant]
    a = _balanced(problem.best_heads(np.eye(width) / np.sqrt(width)), rank)
    heads = problem.best_heads(a)
    history = [problem.objective(a, heads)]
    for _ in range(max_iterations):
        a = _balanced(heads @ problem.best_representation(heads, a).T, rank)
        heads = problem.best_heads(a)
        history.append(problem.objective(a, heads))
        if history[-2] - history[-1] <= tolerance * abs(history[-1]):
            break
    return a, history


def _balanced(weights: Floats, rank: int) -> Floats:
    """The A of the factorisation with the least norm. Alternation alone nears it very slowly."""
    _, values, directions = np.linalg.svd(weights, full_matrices=False)
    a: Floats = directions[:rank].T * np.sqrt(values[:rank])
    return a
