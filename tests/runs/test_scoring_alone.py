"""Every run tries whether a test row is scored alone, and a board ranks only those that do."""

from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from torch import nn

import lifelong_fair as lf
from lifelong_fair.runner.scoring_alone import Finding
from lifelong_fair.store.archive import Archive
from lifelong_fair.store.grid_cells import read_cells
from lifelong_fair.tracking.run_printout import print_result
from support import SMALL, Linear

STREAM = SMALL | {"tasks": 2}


class Quick(Linear):
    epochs = 1


class Centres(Quick):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class CentresQuietly(Quick):
    def forward(self, x):
        return 1e-4 * super().forward(x - x.mean(0))


class Standardises(Quick):
    def forward(self, x):
        return super().forward(x / x.std(0))


class FillsAQuota(Quick):
    """It changes only a few rows of the middle."""

    def forward(self, x):
        scores = super().forward(x)
        place = scores.argsort().argsort() / len(x)
        return scores + ((place > 0.55) & (place < 0.57))


class CountsGroups(Quick):
    needs = lf.Needs(group_at_prediction=True)

    def forward(self, x, group=None):
        return super().forward(x) + (0 if group is None else group.float().mean())


class AdaptsSlowly(Quick):
    def forward(self, x):
        if not self.training:
            self.layer.bias.data += 1e-6 * x.square().mean()
        return super().forward(x)


class AdaptsInAHelper(Quick):
    needs = lf.Needs(resumable=False)

    def build(self, schema):
        super().build(schema)
        self.helper = SimpleNamespace(shift=torch.zeros(1))

    def forward(self, x):
        self.helper.shift += 1e-7 * x.square().mean()
        return super().forward(x) + self.helper.shift.item()


class CollectsInItsClass(Quick):
    seen = []

    def forward(self, x):
        self.seen.append(x.detach())
        return super().forward(x)


class DrawsAtRandom(Quick):
    def forward(self, x):
        return super().forward(x) + torch.randn(len(x))


class RoutesRows(Quick):
    """Its products have other shapes in another batch, and so round differently."""

    def build(self, schema):
        layers = nn.Linear(schema.n_features, 300), nn.BatchNorm1d(300), nn.Dropout()
        self.layer = nn.Sequential(*layers, nn.utils.spectral_norm(nn.Linear(300, 1)))

    def forward(self, x):
        scores = x.new_zeros(len(x))
        for own in (x[:, 0] > 0, x[:, 0] <= 0):
            scores[own] = 100 * super().forward(x[own])
        return scores


VERDICTS = {
    **dict.fromkeys([Centres, CentresQuietly, Standardises], "reads_other_rows"),
    **dict.fromkeys([FillsAQuota, CountsGroups], "reads_other_rows"),
    **dict.fromkeys([AdaptsSlowly, AdaptsInAHelper, CollectsInItsClass], "changes_state"),
    **dict.fromkeys([Quick, DrawsAtRandom, RoutesRows], "alone"),
}


@pytest.mark.parametrize("strategy", VERDICTS)
def test_a_run_records_and_prints_how_rows_are_scored(strategy, capsys):
    result = lf.run(STREAM, strategy, probes=False)
    assert result.record["row_scoring"] == VERDICTS[strategy]
    print_result(result)
    said = "no rank" in capsys.readouterr().out, "row alone" in str(result.record["notices"])
    assert said == (VERDICTS[strategy] != "alone",) * 2


@pytest.mark.parametrize("settings", [{"scored": "live"}, {"scored": "seen"}, {"all_rows": True}])
def test_it_is_tried_in_every_scenario(settings):
    assert lf.run(STREAM, Centres, **settings).record["row_scoring"] == "reads_other_rows"


@pytest.mark.parametrize("strategy", [AdaptsSlowly, DrawsAtRandom])
def test_the_trial_changes_nothing(strategy, monkeypatch):
    tried = lf.run(STREAM, strategy, probes=False)
    monkeypatch.setattr("lifelong_fair.runner.recording.try_alone", lambda *_: Finding())
    untried = lf.run(STREAM, strategy, probes=False)
    assert tried.predictions.equals(untried.predictions)
    assert tried.strategy.layer.bias.equal(untried.strategy.layer.bias)


@pytest.mark.slow
def test_check_fails_a_forward_that_adapts_however_slowly():
    (failure,) = [one for one in lf.check(AdaptsSlowly, raises=False) if "own row" in one.check]
    assert failure.failed
    assert "changed layer.bias" in failure.detail


class CentresInOneSetting(Quick):
    search_space = {"share": (0.0, 1.0)}

    def __init__(self, share: float = 0.0):
        super().__init__()
        self.share = share

    def forward(self, x):
        return super().forward(x - self.share * x.mean(0))


def test_a_board_gives_it_no_rank_and_says_why_even_from_an_archive(tmp_path, in_process):
    names = [f"{__name__}:{name}" for name in ("Quick", "CentresInOneSetting", "AdaptsSlowly")]
    options = {"benchmarks": [STREAM], "strategies": names, "seeds": 1, "probes": False}
    lf.leaderboard(**options, figures=False, out=tmp_path / "a")
    Archive.of(read_cells(tmp_path / "a"), tmp_path / "a.json.xz").write()
    lf.leaderboard(merge=tmp_path / "a.json.xz", run=False, figures=False, out=tmp_path / "b")
    for table in ("a/leaderboard", "b/leaderboard", "b/overall"):
        rows = pd.read_csv(tmp_path / f"{table}.csv", index_col="strategy")
        assert rows[["rank", "frontier_rank"]].dropna(how="all").index.tolist() == ["Quick"]
        assert "depend on the other rows" in rows["frontier_note"]["CentresInOneSetting"]
        assert "state changes" in rows["note"]["AdaptsSlowly"]
