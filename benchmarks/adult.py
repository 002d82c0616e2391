"""UCI Adult, which ships with the package."""

from io import BytesIO
from pathlib import Path

import pandas as pd

from lifelong_fair import About, Benchmark, DataFile, TaskTable

URL = "https://archive.ics.uci.edu/static/public/2/adult.zip"
CHECKSUMS = {
    "adult/adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult/adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
}
COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race "
    "sex capital-gain capital-loss hours-per-week native-country income"
).split()


class Adult(Benchmark):
    """Income over $50K, by sex, across 12 occupations."""

    about = About(source=URL)

    def load(self) -> TaskTable:
        files = [DataFile(p, s, URL, Path(__file__).parent / "data") for p, s in CHECKSUMS.items()]
        text = BytesIO(b"".join(file.read() for file in files))
        frame = pd.read_csv(text, names=COLUMNS, skipinitialspace=True, comment="|", na_values="?")
        frame["income"] = frame["income"].str.rstrip(".")
        frame = frame.dropna(subset="occupation").drop(columns="fnlwgt")
        frame = frame[~frame["occupation"].isin(["Armed-Forces", "Priv-house-serv"])]
        return TaskTable.from_frame(
            frame, label="income", positive=">50K", sensitive="sex", task="occupation", order=["Adm-clerical"]
        )
