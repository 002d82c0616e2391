"""The Open University Learning Analytics dataset, as it stood 60 days into each course."""

from dataclasses import replace
from io import BytesIO

import pandas as pd

from lifelong_fair import About, DataFile, TableBenchmark

URL = "https://archive.ics.uci.edu/static/public/349/open+university+learning+analytics+dataset.zip"
SHA256 = {
    "studentInfo": "815fbc3e2de29f79900bc63f0345a35db62c9146afaa1d86e7107b8b3beffc60",
    "studentRegistration": "bbc87a0de1fe2a9ec6decce1ca6c1a02cf17b54ad3bdcc673fc6413b41c61d47",
    "assessments": "9ce92381e4a0ac457f8e251b2eb2c179ed51e023ab30d1d671a0268bd62316ba",
    "studentAssessment": "b1839e17618a5de36b6d189a242d3123f7939a56c8c9ccef0c17b9199c614a6b",
}
DAY = 60
ENROLMENT = ["code_module", "code_presentation", "id_student"]
# The data writes the second without its per cent sign.
POOREST = ("0-10%", "10-20", "20-30%")
TASK_SIZES = (
    "1435 1022 1306 346 1768 1490 855 1817 916 1238 1262 912 568 1183 786 332 1728 1731 1332 952 "
    "1690 694"
)


class Oulad(TableBenchmark):
    """Passing a course, by the deprivation of a student's area, across 22 course-terms."""

    about = About(
        source=URL,
        licence="CC BY 4.0",
        citation="Kuzilek, Hlosta and Zdrahal (2017), Open University Learning Analytics dataset, "
        "doi:10.1038/sdata.2017.171",
        task_sizes=tuple(map(int, TASK_SIZES.split())),
        group_shares={"other": 0.682, "poorest": 0.318},
        weaknesses="A score counts from the day its work was handed in, since the day of marking "
        "is not recorded. The group describes an area, not the student. The click log is not used. "
        "A term's courses run side by side and come by name, and a result is known about half a "
        "year after day 60. So under a short label delay, labels come sooner than they did.",
    )
    files = tuple(DataFile(f"oulad/{name}.csv", sha, URL) for name, sha in SHA256.items())
    label = "passed"
    sensitive = "area"
    task = "course"
    first_task = "BBB 2013B"
    split_by = "id_student"
    time_ordered = True

    def read(self, *contents: bytes) -> pd.DataFrame:
        students, registrations, assessments, work = (
            pd.read_csv(BytesIO(content), na_values="?") for content in contents
        )
        work = work[work["date_submitted"] <= DAY].merge(assessments, on="id_assessment")
        work["lateness"] = work["date_submitted"] - work["date"]
        so_far = work.groupby(ENROLMENT).agg(
            handed_in=("id_assessment", "size"),
            mean_score=("score", "mean"),
            lowest_score=("score", "min"),
            mean_lateness=("lateness", "mean"),
        )
        frame = students.join(registrations.set_index(ENROLMENT), ENROLMENT).join(so_far, ENROLMENT)
        # The day of leaving is the label of those who withdrew, so it only chooses the rows.
        frame = frame[~(frame.pop("date_unregistration") <= DAY) & frame["imd_band"].notna()]
        frame["handed_in"] = frame["handed_in"].fillna(0)
        frame["area"] = frame.pop("imd_band").isin(POOREST).map({True: "poorest", False: "other"})
        # B starts in February and J in October.
        module, term = frame.pop("code_module"), frame.pop("code_presentation")
        names = module + " " + term
        in_time = names[(term + module).sort_values().index].unique()
        frame["course"] = pd.Categorical(names, in_time, ordered=True)
        return self._labelled(frame)

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame["passed"] = frame.pop("final_result").isin(["Pass", "Distinction"])
        return frame


class OuladOutcomes(Oulad):
    """Distinction, pass, fail or withdrawal, for the same students as oulad."""

    about = replace(
        Oulad.about,
        weaknesses="Those of oulad. Failing and withdrawing later are hard to tell apart.",
    )
    label = "final_result"
    target = "classes"

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame
