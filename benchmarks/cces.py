"""The Cooperative Congressional Election Study, year by year."""

import numpy as np
import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark
from lifelong_fair.benchmarks.r_file import read_r_table

URL = (
    "https://raw.githubusercontent.com/PPBDS/primer.data/"
    "a749b5f65163a33add5cac202b911afd54440bb3/data/cces.rda"
)
SHA256 = "0d9e014f48b756d01401609c08c8636fed73d910a371510785146c1b596f6b55"
# `approval_ch` is the label, and `econ` nearly so. The others were not asked in every year.
FEATURES = ["state", "gender", "age", "marstat", "faminc", "ideology", "education"]
DISAPPROVES, APPROVES = (1, 2), (4, 5)
ROWS_A_YEAR = 5000


class Cces(TableBenchmark):
    """Approving of the sitting US president, by race, across the years 2006 to 2019."""

    about = About(
        source=URL,
        licence="MIT for the extract; that of the original is unverified",
        citation="Ansolabehere, Schaffner and others, Cooperative Congressional Election Study; "
        "cumulative file by Kuriwaki, doi:10.7910/DVN/II2DB6; extract by Kane",
        task_sizes=(ROWS_A_YEAR,) * 14,
        group_shares={"Black": 0.103, "other": 0.897},
        weaknesses="The relation reverses in 2009 and in 2017, when the presidency changes party, "
        "and no method can see that without labels. The undecided are left out.",
    )
    files = (DataFile("cces/cces.rda", SHA256, URL),)
    label = "approves"
    sensitive = "race"
    task = "year"
    first_task = "2006"
    time_ordered = True

    def read(self, *contents: bytes) -> pd.DataFrame:
        rows = read_r_table(contents[0])
        rows = rows[rows["approval"].isin([*DISAPPROVES, *APPROVES]) & rows["race"].notna()]
        # A bit generator's raw stream is the same in every NumPy release.
        shuffled = rows.iloc[np.random.PCG64(0).random_raw(len(rows)).argsort(kind="stable")]
        rows = shuffled.groupby("year").head(ROWS_A_YEAR).sort_index()
        return rows[FEATURES].assign(
            approves=rows["approval"].isin(APPROVES).astype(int),
            race=rows["race"].where(rows["race"] == "Black", "other"),
            year=pd.Categorical(rows["year"].astype(int).astype(str), ordered=True),
        )
