"""UCI Adult, which ships with the package."""

from io import BytesIO
from pathlib import Path

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://archive.ics.uci.edu/static/public/2/adult.zip"
CHECKSUMS = {
    "adult/adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult/adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
}
BUNDLED = Path(__file__).parent / "data"
COLUMNS = """
    age workclass fnlwgt education education-num marital-status occupation relationship race sex
    capital-gain capital-loss hours-per-week native-country income
"""


class Adult(TableBenchmark):
    """Income over $50K, by sex, across 12 occupations."""

    about = About(
        source=URL,
        licence="CC BY 4.0",
        citation="Becker and Kohavi (1996), Adult, doi:10.24432/C5XW20",
        task_sizes=(5611, 6112, 6086, 1490, 2072, 3022, 4923, 6172, 983, 5504, 1446, 2355),
        group_shares={"Female": 0.321, "Male": 0.679},
        weaknesses="From 1994. `relationship` (Husband, Wife) gives away sex. Positives are rare "
        "in some occupations, so accepting almost nobody scores well: compare with low_rate.",
    )
    files = tuple(DataFile(path, sha256, URL, BUNDLED) for path, sha256 in CHECKSUMS.items())
    label = "income"
    positive = ">50K"
    sensitive = "sex"
    task = "occupation"
    task_order = ("Adm-clerical",)
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        text = BytesIO(b"".join(contents))
        frame = pd.read_csv(text, names=COLUMNS.split(), skipinitialspace=True, comment="|")
        frame["income"] = frame["income"].str.rstrip(".")
        kept = ~frame["occupation"].isin(["?", "Armed-Forces", "Priv-house-serv"])
        # fnlwgt is a sampling weight.
        return frame[kept].drop(columns="fnlwgt")
