"""Strategies that train nothing, so that a leaderboard's truth is known and quick to reach."""

import torch

import lifelong_fair as lf
from lifelong_fair.runner.seeding import seeded

STREAM = {"name": "synthetic", "rows": 3000, "tasks": 2, "features": 3}


class Rule(lf.Strategy):
    """On `synthetic`, a `proxy` of 0 is fair and one of 1 is the most accurate."""

    search_space = {"proxy": (1.0, 0.0)}

    def __init__(self, proxy: float = 0.0, noise: float = 0.0):
        super().__init__()
        self.proxy, self.noise = proxy, noise

    def learn(self, step, fit):
        pass

    def forward(self, x, **_):
        return x[:, 0] + self.proxy * x[:, 1] + self.noise * torch.sin(1000 * x[:, 2])


class Wide(Rule):
    search_space = {"proxy": (0.0, 0.1, 0.2, 1.0), "noise": (0.0, 1.0)}


class Sighted(Rule):
    needs = lf.Needs(group_at_prediction=True)


class Offline(Rule):
    needs = lf.Needs(offline=True)


class Fading(Rule):
    """Gets worse with all that it learns, and holds a known number of bytes."""

    FLOATS = 250

    def build(self, schema):
        self.register_buffer("wear", torch.zeros(self.FLOATS))

    def learn(self, step, fit):
        self.wear += 0.4

    def forward(self, x, **_):
        return super().forward(x) + self.wear[0] * torch.sin(999 * x[:, 2])


class FailsOnSeedOne(Rule):
    def build(self, schema):
        own = torch.initial_seed()
        with seeded(1, "build"):
            assert own != torch.initial_seed(), "seed one"


class Broken(Rule):
    def learn(self, step, fit):
        raise ValueError("<i>broken</i> & 100%")


def titled(cls, title, **options):
    return {"name": f"rules:{cls.__name__}", "title": title, **options}


class Aimed(Rule):
    """Leans on the proxy only where the criterion lets it."""

    needs = lf.Needs(objective=True)
    search_space = {"noise": (0.0, 1.0)}

    def build(self, schema):
        self.proxy = 1.0 if schema.objective.criterion.needs_labels else 0.0

    def learn(self, step, fit):
        return {"proxy": self.proxy}
