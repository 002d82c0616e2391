"""UCI Bank Marketing, by job and by month."""

from dataclasses import replace
from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://archive.ics.uci.edu/static/public/222/bank+marketing.zip"
FULL = "d1513ec63b385506f7cfce9f2c5caa9fe99e7ba4e8c3fa264b3aaf0f849ed32d"
ADDITIONAL = "74adfc578bf77a7ff4bb1ba4a9f8709d9e3c6907342959c2c8416847e0afb4d8"


class Bank(TableBenchmark):
    """Taking a term deposit, by marital status, across 12 jobs."""

    about = About(
        source=URL,
        licence="CC BY 4.0",
        citation="Moro, Rita and Cortez (2014), Bank Marketing, doi:10.24432/C5K306",
        task_sizes=(9732, 5171, 1487, 1240, 9458, 2264, 1579, 4154, 938, 7597, 1303, 288),
        group_shares={"married": 0.602, "not married": 0.398},
        weaknesses="There is no sex column; single, divorced and unknown all count as not married. "
        "Positives are rare, and without `duration` hard to predict.",
    )
    files = (DataFile("bank_marketing/bank-full.csv", FULL, URL),)
    label = "y"
    sensitive = "marital"
    task = "job"
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = pd.read_csv(BytesIO(contents[0]), sep=";")
        frame["marital"] = frame["marital"].where(frame["marital"] == "married", "not married")
        # The length of the call is known only once its outcome is.
        return frame.drop(columns="duration")


class BankMonths(Bank):
    """Taking a term deposit, by marital status, across calendar months in time order."""

    about = replace(
        Bank.about,
        task_sizes=(
            7763,
            4374,
            6685,
            5175,
            3616,
            282,
            2458,
            5794,
            715,
            770,
            267,
            447,
            357,
            264,
            212,
            229,
            311,
            233,
            303,
            204,
        ),
        group_shares={"married": 0.606, "not married": 0.394},
        weaknesses="The positive rate drifts from 3% to over 50%. The first month holds nothing "
        "to learn. The five economic indicators act as a clock: in that month four are constant, "
        "and the fifth barely moves.",
    )
    files = (DataFile("bank_marketing/bank-additional-full.csv", ADDITIONAL, URL),)
    task = "month"
    task_order = ("2008-05",)
    time_ordered = True

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = super().read(*contents)
        # There is no year column, but the rows are in date order from May 2008.
        month = pd.to_datetime(frame["month"], format="%b").dt.month
        year = 2008 + (month.diff() < 0).cumsum()
        frame["month"] = year.astype(str) + "-" + month.astype(str).str.zfill(2)
        frame["pdays"] = frame["pdays"].mask(frame["pdays"] == 999)  # 999 means never contacted.
        return frame
