"""The LSAC bar passage study."""

from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = (
    "https://raw.githubusercontent.com/tailequy/fairness_dataset/"
    "abb5a18b822ba56a221c5311082e192e85000b95/Law_school/law_dataset.arff"
)
SHA256 = "930c60e0479b742f64cbb64453da0048f7c3a390add3dd79cfacd94889d296bf"
COLUMNS = "decile1b decile3 lsat ugpa zfygpa zgpa fulltime fam_inc male race tier pass_bar"


class LawSchool(TableBenchmark):
    """Passing the bar at the first attempt, by race, across 6 tiers of law school."""

    about = About(
        source=URL,
        licence="unverified: the extract has no licence file",
        citation="Wightman (1998), LSAC National Longitudinal Bar Passage Study; "
        "extract of Le Quy et al. (2022), doi:10.1002/widm.1452",
        task_sizes=(5321, 6980, 3205, 1248, 1538, 400),
        group_shares={"black": 0.064, "white": 0.936},
        weaknesses="Nine in ten pass, so plain accuracy says little. Most tiers have a few dozen "
        "black students among their test rows, so gaps are noisy. Four features are law-school "
        "grades, which are not known at admission.",
    )
    files = (DataFile("law_school/law_dataset.arff", SHA256, URL),)
    label = "pass_bar"
    sensitive = "race"
    task = "tier"
    task_order = ("4", "3", "5", "6", "2", "1")
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        # The ARFF header declares `tier` wrongly, so it is skipped.
        frame = pd.read_csv(BytesIO(contents[0]), names=COLUMNS.split(), comment="@")
        frame["race"] = frame["race"].map({0: "black", 1: "white"})
        return frame
