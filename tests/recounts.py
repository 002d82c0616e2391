"""Figures from their definitions, without the product's code."""

import numpy as np
from scipy.optimize import linprog


def area_by_linear_program(points, budget=0.05, chance=0.5):
    """The frontier area from its definition: the best mixture of models inside each gap."""
    gaps, accuracies = np.transpose([(0, chance), *points])
    mixtures = (
        linprog(-accuracies, [gaps], [most], [np.ones_like(gaps)], [1])
        for most in np.linspace(budget / 2, 2 * budget, 16)
    )
    return -np.mean([best.fun for best in mixtures])


def recounted_point(counts):
    """A corrected gap and a balanced accuracy, from each seed's counts of two groups."""
    accuracies, squares = [], []
    for test in (np.array(one)[:, :, :2] for one in counts):
        rows, by_label, by_group = test.sum((1, 2, 3)), test.sum(1), test.sum(2)
        recalls = by_label.diagonal(axis1=1, axis2=2) / by_label.sum(2)
        accuracies.append(np.average(recalls.mean(1), weights=rows))
        n = by_group.sum(2)
        p = by_group[..., 1] / n
        q = (p[:, 0] - p[:, 1]) ** 2 - (p * (1 - p) / (n - 1)).sum(1)
        squares.append(np.average(q, weights=rows))
    return max(0, np.mean(squares)) ** 0.5, np.mean(accuracies)
