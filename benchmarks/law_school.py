"""The LSAC bar passage study."""

from io import BytesIO

import pandas as pd

from lifelong_fair import About, Benchmark, DataFile, TaskTable

FILE = DataFile(
    "law_school/law_dataset.arff",
    "930c60e0479b742f64cbb64453da0048f7c3a390add3dd79cfacd94889d296bf",
    "https://raw.githubusercontent.com/tailequy/fairness_dataset/"
    "abb5a18b822ba56a221c5311082e192e85000b95/Law_school/law_dataset.arff",
)
COLUMNS = "decile1b decile3 lsat ugpa zfygpa zgpa fulltime fam_inc male race tier pass_bar".split()


class LawSchool(Benchmark):
    """Passing the bar at the first attempt, by race, across 6 tiers of law school."""

    about = About(source=FILE.url)

    def load(self) -> TaskTable:
        frame = pd.read_csv(BytesIO(FILE.read()), names=COLUMNS, comment="@")
        frame["race"] = frame["race"].map({0: "black", 1: "white"})
        return TaskTable.from_frame(
            frame, label="pass_bar", positive=1, sensitive="race", task="tier", order=list("435621")
        )
