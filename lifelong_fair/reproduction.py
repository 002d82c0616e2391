"""``lifelong-fair reproduce``: finds a study by name and runs it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lifelong_fair.errors import ConfigError, unknown
from lifelong_fair.importing import import_object
from lifelong_fair.options import instantiate

STUDIES = {
    "faruli": "lifelong_fair.studies.faruli.study:FaruliStudy",
    "fair-mtl": "lifelong_fair.studies.fair_mtl.study:FairMtlStudy",
    "biased-mnist": "lifelong_fair.studies.biased_mnist:BiasedMnistStudy",
}


def create_study(name: str, options: Mapping[str, Any]) -> Any:
    if name not in STUDIES:
        raise ConfigError(unknown("study", name, STUDIES))
    own = {key: value for key, value in options.items() if not key.startswith("strategy.")}
    if dotted := {key.partition(".")[2]: options[key] for key in options if key not in own}:
        own["strategy"] = dotted
    return instantiate(import_object(STUDIES[name]), own)


def reproduce(study: str, *, out: str | Path, **options: Any) -> dict[str, Any]:
    """Reproduce a paper into the folder `out`, and give its tables as DataFrames by name.

    `options` are the flags of ``lifelong-fair reproduce``. A benchmark may be anything that `run`
    takes, such as ``OwnData(data=frame, target="numeric", ...)``.
    """
    tables: dict[str, Any] = create_study(study, {"out": out, **options}).run()
    return tables
