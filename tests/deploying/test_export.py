import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

import lifelong_fair as lf
from support import ROLES, TESTS, Linear, applicants, quick, stripes

ROWS = applicants(400).assign(secret=np.random.default_rng(0).normal(size=400))
FIXTURES = TESTS / "fixtures"
WRAPPED = {
    "over_a_strategy": quick("blind_shift") | {"scorer": quick("gap_replay")},
    "over_trees": quick("parity_shift") | {"scorer": HistGradientBoostingClassifier(max_iter=5)},
}


def train(strategy, out, **settings):
    options = {"labelled": "all", "probes": False} | settings
    lf.run(data=ROWS, **ROLES, strategy=strategy, out=out, **options)
    return lf.load(out)


def rows_found(path):
    """How many rows' value of `secret`, as the strategy saw it, lies anywhere in the file."""
    stream, content = lf.load_stream(data=ROWS, **ROLES), path.read_bytes()
    x = torch.cat([stream.all_rows(part).x for part in ("train", "validation", "test")])
    values = x[:, stream.schema.features.index("secret")].tolist()
    forms = np.float32, np.float64, ">f8"
    return sum(any(np.array(v, form).tobytes() in content for form in forms) for v in values)


@pytest.mark.parametrize("name", WRAPPED)
def test_an_exported_correction_predicts_the_same_and_holds_no_row_of_its_scorer(name, tmp_path):
    model = train(WRAPPED[name], tmp_path / "run")
    path = model.export(tmp_path / "out")
    assert lf.load(path.parent).predict(ROWS).equals(model.predict(ROWS))
    # Four bytes can match by chance.
    assert rows_found(path) <= 1
    if lf.load_result(model.folder).record["kept_rows"]:
        assert rows_found(model.folder / "checkpoint.pt") > 100


class Hoarding(Linear):
    """Keeps rows in forms that are not `Rows`, and predicts through running statistics."""

    def build(self, schema):
        super().build(schema)
        self.norm = nn.BatchNorm1d(schema.n_features)

    def forward(self, x):
        return super().forward(self.norm(x))

    def choose_next(self, lookahead, fit):
        lookahead.notes["rows"] = [rows.x for rows in lookahead.pending.values()]
        return super().choose_next(lookahead, fit)

    def learn(self, step, fit):
        super().learn(step, fit)
        self.register_buffer("kept", step.rows.x)
        self.listed = step.rows.x.tolist()
        return {"rows": "a report that quotes a row"}


def test_rows_in_any_form_stay_behind_and_so_do_reports_and_paths(tmp_path):
    ROWS.to_csv(tmp_path / "customers.csv", index=False)
    lf.run(data=tmp_path / "customers.csv", **ROLES, strategy=Hoarding, out=tmp_path / "run")
    model = lf.load(tmp_path / "run")
    path = model.export(tmp_path / "out")
    assert rows_found(path) <= 1
    assert b"quotes a row" not in path.read_bytes()
    assert b"customers.csv" not in path.read_bytes()
    assert lf.load(path.parent).predict(ROWS).equals(model.predict(ROWS))


class Nearest(lf.Strategy):
    def learn(self, step, fit):
        self.kept = step.rows.labelled()

    def forward(self, x):
        return self.kept.y[torch.cdist(x, self.kept.x).argmin(1)] - 0.5


class Shifted(Linear):
    offset = torch.zeros(())

    def learn(self, step, fit):
        self.offset = torch.ones(())

    def forward(self, x):
        return super().forward(x) + self.offset


class Declared(Shifted):
    needs = lf.Needs(weights=("offset",))


class DeclaresRows(Nearest):
    needs = lf.Needs(weights=("kept",))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (Nearest, "Nearest predicts differently without what may be rows: kept"),
        (DeclaresRows, "without what may be rows: kept"),
        (Shifted, r"without what may be rows: offset.*Needs\(weights="),
        (
            quick("parity_shift") | {"scorer": make_pipeline(StandardScaler(), SVC())},
            "SVC holds training rows",
        ),
        (
            quick("parity_shift") | {"scorer": RandomForestClassifier(25, oob_score=True)},
            "RandomForestClassifier holds training rows, or a figure for each",
        ),
    ],
)
def test_a_model_that_needs_what_may_be_rows_is_refused(strategy, message, tmp_path):
    with pytest.raises(lf.StrategyError, match=message):
        train(strategy, tmp_path / "run").export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_what_a_plug_in_declares_goes_along(tmp_path):
    model = train(Declared, tmp_path / "run")
    assert lf.load(model.export(tmp_path / "out").parent).predict(ROWS).equals(model.predict(ROWS))


def test_a_model_of_pixels_leaves_its_images_behind(tmp_path):
    benchmark = stripes()
    lf.run(**benchmark, strategy=quick("gap_replay"), probes=False, out=tmp_path / "run")
    model = lf.load(tmp_path / "run")
    exported = lf.load(model.export(tmp_path / "out").parent)
    assert exported.strategy.kept_rows() == 0 < model.strategy.kept_rows()
    assert exported.predict(benchmark["data"]).equals(model.predict(benchmark["data"]))


def test_the_command_exports_a_released_model_once_and_that_cannot_learn(cli, refusal, tmp_path):
    run, rows = (
        shutil.copytree(FIXTURES / "v1/gap_replay", tmp_path / "run"),
        FIXTURES / "v1/rows.csv",
    )
    out = tmp_path / "out"
    assert cli("export", run, "--out", out)[0] == 0
    assert lf.load(out).strategy.kept_rows() == 0
    assert lf.load(out).predict(rows).equals(lf.load(run).predict(rows))
    with pytest.raises(lf.ConfigError, match="exists already"):
        lf.load(run).export(out)
    with pytest.raises(lf.RecordError, match="would put rows beside it"):
        lf.load(run).learn(rows, task_name="Oslo", out=out)
    with pytest.raises(lf.ConfigError, match="holds a run"):
        lf.load(run).export(run)
    with pytest.raises(lf.ConfigError, match="holds an exported model"):
        lf.load(out).learn(rows, task_name="Oslo", out=tmp_path / "new")
    (out / "exported_model.pt").write_bytes(b"cut")
    assert "export it again" in refusal("predict", out, "--data", rows, "--out", tmp_path / "p.csv")


def test_a_stored_export_predicts_and_is_audited_as_when_it_was_made():
    folder = FIXTURES / "v3/exported"
    stored = pd.read_csv(folder / "audit.csv")
    table = lf.audit(folder, FIXTURES / "v1/rows.csv").table
    columns = ["task", "group", "standing", "favourable", "approved", "approved_rate_when_learned"]
    pd.testing.assert_frame_equal(table[columns], stored[columns], check_dtype=False)


def test_of_a_task_that_came_again_only_the_first_counts_go_along(tmp_path):
    koln = ROWS[ROWS["city"] == "Köln"]
    train(Linear, tmp_path / "first", labelled=1).learn(koln, out=tmp_path / "late")
    exported = lf.load(lf.load(tmp_path / "late").export(tmp_path / "out").parent)
    assert exported.saved.steps[-1]["when_learned"] == {"Köln": {"labels": True}}
    assert lf.audit(exported, ROWS).table.equals(lf.audit(tmp_path / "late", ROWS).table)
