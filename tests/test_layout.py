import re
from collections import Counter
from importlib import import_module

import pytest

import lifelong_fair as lf
from lifelong_fair.moved import MOVED
from support import ROOT

LIBRARY = sorted((ROOT / "lifelong_fair").rglob("*.py"))
# Where the first release defined its public names.
RELEASED = {
    "api": "load_stream run",
    "checking.checks": "Outcome check",
    "contract.batches": "Batches",
    "contract.layers": "Encoder build_encoder class_balanced_loss mlp",
    "contract.learner": "Fit Learner sum_over_devices",
    "contract.rows": "Rows Schema Step",
    "contract.strategy": "Lookahead Needs NextTask Report Strategy",
    "errors": "ConfigError DataError LifelongFairError NeedsError RecordError StrategyError "
    "TrainingError",
    "grid.running": "run_grid",
    "metrics.accumulators": "FairnessMetrics OutcomeCounts PredictionSums TaskAUC",
    "metrics.distributions": "output_gap",
    "metrics.figures": "rows_by_task",
    "options": "check_arguments",
    "ranking.leaderboard": "Leaderboard leaderboard",
    "record.result": "Result load_result pool",
    "registry": "list_benchmarks list_strategies",
    "reporting.publishing": "log_result",
    "reproduction": "reproduce",
    "saved.model": "Model load",
    "sources.data_file": "DataFile",
    "streams.experiences": "as_experience",
    "tables.benchmark": "About Benchmark TableBenchmark",
    "tables.own_data": "FromAvalanche OwnData",
    "tables.table": "TaskTable",
    "tables.tabulate": "tabulate",
}


@pytest.mark.parametrize("module", RELEASED)
def test_a_released_name_is_found_at_the_top_and_where_it_was_defined(module):
    for name in RELEASED[module].split():
        assert getattr(import_module(f"lifelong_fair.{module}"), name) is getattr(lf, name)


def test_an_old_path_gives_the_module_itself_and_not_a_copy():
    for old, new in MOVED.items():
        assert import_module(f"lifelong_fair.{old}") is import_module(f"lifelong_fair.{new}")
    with pytest.raises(ModuleNotFoundError):
        import_module("lifelong_fair.tables.nothing")


def test_no_two_files_or_folders_share_a_name():
    paths = [path.parent if path.stem == "__init__" else path for path in LIBRARY]
    names = Counter(path.stem.removesuffix("s") for path in paths)
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_compares_a_label_kind_with_its_name():
    asking = re.compile(
        r"""(==|!=| in) +[(\[{]?["'](binary|numeric)|(binary|numeric)["'] +(==|in) """
    )
    assert [path.name for path in LIBRARY if asking.search(path.read_text())] == []


def test_the_product_patches_nothing():
    sources = [*LIBRARY, *(ROOT / "strategies").rglob("*.py"), *(ROOT / "studies").rglob("*.py")]
    assert [path.name for path in sources if "unittest" in path.read_text()] == []
