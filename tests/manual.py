"""Does what a page of the manual says, in a scratch folder, with the long parts cut short."""

import logging
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

from torch.distributed.run import get_args_parser

import lifelong_fair as lf
from lifelong_fair.boards.grid import plan, slurm, suite
from lifelong_fair.boards.ranking import published
from lifelong_fair.runner.fitting.fit import Fitter
from lifelong_fair.store.archive import Archive
from lifelong_fair.studies.fair_mtl import adversarial, methods, study
from support import ROOT, SMALL, applicants, photographs, require_data, reviews, run_here

ONE_CPU = ["--accelerator", "cpu", "--devices", "1", "--num-nodes", "1"]
SHORTER = {
    "scripts/scale.py": "--rows 300 --columns 10 --tasks 2 --strategy constant",
    "scripts/small_tables.py": "--benchmarks adult --tables 1",
    "scripts/headroom.py": "--benchmarks synthetic --seeds 1",
    "scripts/scores.py": "--seeds 1",
    "scripts/frontiers.py": "--seeds 3 --benchmarks synthetic --strategies fair_projection",
    "scripts/corrections.py": "--benchmark synthetic --seeds 1 --criteria equal_opportunity",
    "scripts/interval_coverage.py": "--trials 1",
    "scripts/frontier_coverage.py": "--trained 1 --seeds 1 --trials 1",
    "examples/tune_with_optuna.py": "--benchmark synthetic --trials 2",
    "scripts.publish": "--root .",
}
# Their recipes are the checks that run this, and the environment that it is in.
THE_CHECKS = ("pytest", "ruff", "mypy", "lint-imports", "mkdocs", "lowest")


class Reader:
    def __init__(self, cli, folder, monkeypatch):
        self.cli, self.patch = cli, monkeypatch
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT), str(folder / "site")])
        _lay_out_files()
        _cut_short(monkeypatch)

    def python(self, code):
        if name := re.match(r"# (\w+\.py)\n", code):
            Path(name[1]).write_text(code)
        exec(code, {"__name__": "__main__"})

    def yaml(self, text):
        Path("block.yaml").write_text(text)
        kind = "grid --suite" if "strategies:" in text else "run --config"
        self.shell(f"lifelong-fair {kind} block.yaml --out runs/block")

    def shell(self, text):
        for line in text.splitlines():
            program, *words = shlex.split(line, comments=True)
            getattr(self, f"_{Path(program).name.replace('-', '_')}")(words)

    def _lifelong_fair(self, words):
        if words[0] == "run" and {"law_school", "faruli_authors", "block.yaml"} & set(words):
            require_data("law_school")
        if words[0] == "reproduce":
            benchmark = "pay.yaml" if words[1] == "fair-mtl" else "adult"
            words += ["--benchmarks", benchmark, "--repetitions", "1"]
        status, _, err = self.cli(*words, *ONE_CPU * ("--devices" in words))
        assert status == 0, (words, err)

    def _torchrun(self, words):
        launch = get_args_parser().parse_args(words)
        assert (launch.module, launch.training_script) == (True, "lifelong_fair")
        self._lifelong_fair(launch.training_script_args)

    def _srun(self, words):
        self._lifelong_fair(words[words.index("lifelong-fair") + 1 :])

    def _make(self, words):
        asked = ["make", "--dry-run", "--no-print-directory", "--assume-old=.venv/ready", *words]
        recipe = subprocess.run(asked, cwd=ROOT, check=True, capture_output=True, text=True).stdout
        for line in recipe.splitlines():
            if not any(check in line for check in THE_CHECKS):
                self.shell(line.partition(" > ")[0])

    def _python(self, words):
        is_module = words[0] == "-m"
        name, *arguments = words[is_module:]
        self.patch.setattr(sys, "argv", [name, *arguments, *SHORTER.get(name, "").split()])
        if name == "scripts.speed":
            # Timings are for the benchmark, so its parts are found and not run.
            from scripts.speed import __main__ as speed

            self.patch.setattr(speed, "PARTS", dict.fromkeys(speed.PARTS, list))
            assert speed.main() == 0
        elif is_module:
            runpy.run_module(name, run_name="__main__")
        else:
            runpy.run_path(str(ROOT / name), run_name="__main__")

    def _pip(self, words):
        if words in (["install", "."], ["install", ".[pretrained]"]):
            return  # test_installed.py does that.
        options = ["--quiet", "--no-index", "--no-build-isolation", "--target", "site"]
        subprocess.run([sys.executable, "-m", "pip", *words, *options], check=True)
        sys.path_importer_cache.clear()


def _lay_out_files():
    """Those that the manual speaks of."""
    rows = applicants().rename(columns={"hired": "approved", "city": "branch"})
    rows.to_csv("loans.csv", index=False)
    rows.drop(columns=["approved", "branch"]).to_csv("applicants.csv", index=False)
    north = applicants(seed=1).rename(columns={"hired": "approved"})
    north.drop(columns="city").to_csv("north.csv", index=False)
    pay = (rows["height"] + 5 * rows["skill"]).round()
    rows.assign(pay=pay, branch=rows.index % 5).to_csv("pay.csv", index=False)
    photographs(Path("photos"), rows=24)
    photographs(Path("new_photos"), rows=2, seed=1).unlink()
    reviews()[:60].to_csv("reviews.csv", index=False)
    reviews()[60:].drop(columns=["good", "site"]).to_csv("new_reviews.csv", index=False)
    Path("branches").mkdir()
    for at, (name, own) in enumerate(rows.groupby("branch")):
        own.drop(columns=["branch", *["approved"] * at][:2]).to_csv(
            f"branches/{name}.csv", index=False
        )
    roles = "label: pay, target: numeric, sensitive: sex, task: branch"
    Path("pay.yaml").write_text(f"{{data: pay.csv, {roles}}}")
    Path("run.yaml").write_text("{benchmark: synthetic, strategy: source_only}")
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "docs", "docs")
    shutil.copy(ROOT / "README.md", ".")
    shutil.copy(ROOT / "examples/my_method.py", ".")


_read_archive = cache(Archive.read)


def thin_the_published_records(patch, text):
    """To two seeds of the strategies that `text` names, and of the floor."""
    named = {"constant", *re.findall(r"\w+", text)}

    def read(path):
        archive = _read_archive(path)
        cells = [cell for cell in archive.cells if cell.seed < 2 and cell.strategy in named]
        return replace(archive, cells=cells)

    patch.setattr(published, "Archive", SimpleNamespace(read=read))


def _cut_short(patch):
    fit, config = Fitter.__call__, suite.GridConfig

    def two_batches(fitter, module, batches, **more):
        fit(fitter, module, lf.Batches(min(2, len(batches)), lambda: islice(batches, 2)), **more)

    def one_case(asked, shared, execution, extra):
        """One benchmark and seed, and the last strategy. The others are only checked."""
        for strategy in asked.strategies:
            plan.search_of(strategy, asked.settings)
        for given in asked.benchmarks:
            name = given.get("name", given.get("data")) if isinstance(given, dict) else given
            assert name in lf.list_benchmarks() or Path(name).exists()
        if execution.executor == "slurm":
            slurm._asked(shared, execution)
            execution = replace(execution, executor="local")
        # A study compares all of its own, and published records exist for real data alone.
        is_study = not hasattr(extra, "published") and "title" in str(asked.strategies[:1])
        is_real = (
            is_study
            or getattr(extra, "published", False)
            or execution.out.name in ("published", "unused")
            or asked.part is not None
        )
        asked = replace(
            asked,
            benchmarks=({"name": "adult"} if is_real else SMALL,),
            strategies=asked.strategies if is_study else asked.strategies[-1:],
            seeds=1,
            labelled=asked.labelled[:1],
        )
        if hasattr(extra, "figures"):
            extra = replace(extra, figures=False)
        return config(asked, shared, execution, extra)

    patch.setattr(Fitter, "__call__", two_batches)
    patch.setattr(suite, "GridConfig", one_case)
    # A suite that is cut to one strategy would keep no other's published records.
    patch.setattr("lifelong_fair.boards.report.leaderboard.of_suite", lambda found, *_: found)
    patch.setattr("lifelong_fair.runner.evaluation.probe_aucs", lambda *_: {})
    # The scripts silence it, which would outlast them here.
    patch.setattr(logging.getLogger("lifelong_fair"), "setLevel", lambda _: None)
    patch.setattr("os.fsync", lambda _: None)
    patch.setattr("lifelong_fair.studies.outputs.figure_files", lambda *_: {})
    patch.setattr(study, "run_all", run_here)
    patch.setattr(adversarial, "ROUNDS", 2)
    patch.setitem(methods.GRIDS, "quick", methods.Grid((-2.0,), (0,), 2, 1, new_share=0.25))
