"""The General Social Survey, survey by survey."""

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark
from lifelong_fair.benchmarks.r_file import read_r_table

URL = (
    "https://raw.githubusercontent.com/kjhealy/socviz/"
    "f0cb307260c0baf317298587937a785011adf8d0/data/gss_lon.rda"
)
SHA256 = "cfd101a845c0ce321233d5306ad381ac10914375efcf6450aa0a2796ec210174"
FEATURES = "age degree sex siblings kids bigregion religion marital padeg madeg polviews"
# The first in which `polviews` was asked.
FIRST_YEAR = 1974
TASK_SIZES = (
    "1258 1262 1250 1338 1296 1210 1612 1388 1280 1366 1271 1595 1290 1327 1201 1309 1375 2530 "
    "2398 2283 2191 2153 2300 3422 1650 1619 1533 1948 2290 1824 3043 2544 2330"
)


class GssParty(TableBenchmark):
    """Being a Republican and not a Democrat, by race, across 33 surveys from 1974 to 2024."""

    about = About(
        source=URL,
        licence="MIT for the extract; cite NORC",
        citation="NORC, General Social Survey; extract by Healy, in socviz",
        task_sizes=tuple(map(int, TASK_SIZES.split())),
        group_shares={"Black": 0.146, "other": 0.854},
        weaknesses="Those who lean to a party count as its members, and other independents are "
        "left out. The drift is slow, so a long memory pays. Surveys are one to three years apart. "
        "Neither party is an outcome that people want: Republican is label 1 by convention.",
    )
    files = (DataFile("gss/gss_lon.rda", SHA256, URL),)
    label = "republican"
    sensitive = "race"
    task = "year"
    first_task = str(FIRST_YEAR)
    time_ordered = True
    categorical = ("siblings", "kids")
    # Of religion.
    not_missing = "None"

    def read(self, *contents: bytes) -> pd.DataFrame:
        rows = read_r_table(contents[0])
        has_party = rows["partyid"].str.contains("Republican|Democrat")
        rows = rows[has_party & rows["race"].notna() & (rows["year"] >= FIRST_YEAR)]
        return rows[FEATURES.split()].assign(
            republican=rows["partyid"].str.contains("Republican").astype(int),
            race=rows["race"].where(rows["race"] == "Black", "other"),
            year=pd.Categorical(rows["year"].astype(int).astype(str), ordered=True),
        )
