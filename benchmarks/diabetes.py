"""UCI Diabetes 130-US Hospitals."""

from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://archive.ics.uci.edu/static/public/296/diabetes+130-us+hospitals+for+years+1999-2008.zip"
SHA256 = "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97"
DIED_OR_HOSPICE = (11, 13, 14, 19, 20, 21)
CODES = ("admission_type_id", "discharge_disposition_id", "admission_source_id")
# Where each chapter of ICD-9 starts. Diabetes, 250, is set apart.
CHAPTERS = (
    1,
    140,
    240,
    250,
    251,
    280,
    290,
    320,
    390,
    460,
    520,
    580,
    630,
    680,
    710,
    740,
    760,
    780,
    800,
)


class Diabetes(TableBenchmark):
    """Any readmission after a first hospital stay, by gender, across 9 age bands."""

    about = About(
        source=URL,
        licence="CC BY 4.0",
        citation="Clore, Cios, DeShazo and Strack (2014), Diabetes 130-US Hospitals for Years "
        "1999-2008, doi:10.24432/C5230J",
        task_sizes=(17748, 534, 1121, 2692, 6828, 12349, 15683, 11102, 1760),
        group_shares={"Female": 0.532, "Male": 0.468},
        weaknesses="There is almost no disparity to remove, and the label is hard to predict. "
        "Diagnoses are reduced to their ICD-9 chapter.",
    )
    files = (DataFile("diabetes130/diabetic_data.csv", SHA256, URL),)
    label = "readmitted"
    sensitive = "gender"
    task = "age"
    min_task_rows = 200

    def read(self, *contents: bytes) -> pd.DataFrame:
        # "None" is a real lab result: the test was not done.
        frame = pd.read_csv(BytesIO(contents[0]), keep_default_na=False, low_memory=False)
        # A patient's later stays would give away the label of the first.
        frame = frame.sort_values("encounter_id").drop_duplicates("patient_nbr").sort_index()
        frame = frame[~frame["discharge_disposition_id"].isin(DIED_OR_HOSPICE)]
        frame = frame[frame["gender"].isin(["Female", "Male"])]
        frame["readmitted"] = frame["readmitted"] != "NO"
        for column in ("diag_1", "diag_2", "diag_3"):
            number = pd.to_numeric(frame[column].where(frame[column].str[0].str.isdigit()))
            names = [f"from {start}" for start in CHAPTERS]
            chapter = pd.cut(number, [*CHAPTERS, 1000], right=False, labels=names)
            frame[column] = chapter.astype(str).fillna(frame[column].str[0])
        frame = frame.astype(dict.fromkeys(CODES, str)).astype(dict.fromkeys(CODES, "category"))
        return frame.drop(columns=["encounter_id", "patient_nbr"])
