"""FairFace: photographs of real people. Show none of them in a report or a paper."""

import zlib
from io import BytesIO
from zipfile import BadZipFile, ZipFile

import pandas as pd

from lifelong_fair import About, DataError, DataFile, TableBenchmark

DRIVE = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"
LABELS = DataFile(
    "fairface/fairface_label_train.csv",
    "90624451f2214ae1aa84021ae51c19ce45a375bd0bff901b935feadc59514795",
    DRIVE.format("1i1L3Yqwaio7YSOCj7ftgk8ZZchPG7dmH"),
)
ALL_IMAGES = DataFile(
    "fairface/fairface-img-margin025-trainval.zip",
    "16f1d00db9e17b11141047f0818c01c6",
    DRIVE.format("1Z1RqRo0_JiavaZw2yzZG6WETdZQ8qX86"),
    algorithm="md5",
)
# Only those that are used, as anyone may pack them. Other bytes make another data fingerprint.
THESE_IMAGES = DataFile("fairface/fairface_adults.zip", sha256="")
FIRST_ROWS = 12_000
YOUNGER, OLDER = ("20-29", "30-39"), ("40-49", "50-59", "60-69", "more than 70")


class FairFace(TableBenchmark):
    """Being 40 or older, by gender, from a photograph of the face, across 7 races."""

    about = About(
        source="https://github.com/joojs/fairface",
        licence="CC BY 4.0",
        citation="Kärkkäinen and Joo (2021), FairFace: Face Attribute Dataset for Balanced Race, "
        "Gender, and Age, WACV",
        task_sizes=(1898, 1146, 1240, 1228, 1444, 1026, 1009),
        group_shares={"Female": 0.472, "Male": 0.528},
        weaknesses="Age, gender and race are what the authors' annotators judged from the "
        "photograph. It uses the adults among the first 12,000 of 86,744 images. There is no ID, "
        "so one person may appear twice. The frozen model was trained on objects, not faces.",
    )
    files = (LABELS,)
    label = "forty_or_older"
    sensitive = "gender"
    task = "race"
    first_task = "White"
    image = "photograph"
    image_size = 112

    def read(self, *contents: bytes) -> pd.DataFrame:
        frame = pd.read_csv(BytesIO(contents[0]), nrows=FIRST_ROWS).drop(columns="service_test")
        frame = frame[frame["age"].isin([*YOUNGER, *OLDER])]
        frame["forty_or_older"] = frame.pop("age").isin(OLDER)
        return frame

    def frame(self) -> pd.DataFrame:
        frame, packed = super().frame(), THESE_IMAGES.locate()
        try:
            with ZipFile(packed or BytesIO(ALL_IMAGES.read())) as archive:
                frame["photograph"] = [archive.read(name) for name in frame.pop("file")]
        except (BadZipFile, KeyError, OSError, zlib.error) as error:
            raise DataError(
                f"{packed} is damaged or lacks an image: {error}. Delete it, and all the images "
                "are downloaded instead."
            ) from error
        return frame
