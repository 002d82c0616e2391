"""MovieLens 100K, with a film for a task: a user has one gender, and so could not be one."""

import os
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
from pydantic import PositiveInt

from lifelong_fair import About, DataError, DataFile, TableBenchmark

URL = "https://files.grouplens.org/datasets/movielens/ml-100k.zip"
SHA256 = "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"
GENRES = (
    "Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
RATING_COLUMNS = ["user", "film", "rating", "time"]
USER_COLUMNS = ["user", "age", "gender", "occupation", "zip"]
# A taste is shrunk as if the user had also given this many average ratings.
PRIOR_RATINGS = 5
Tables = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]
TASK_SIZES = (
    "583 452 392 219 299 236 267 184 183 293 297 293 276 394 175 283 162 321 251 220 336 261 176 "
    "213 219 295 256 390 172 508 272 378 293 429 244 413 246 171 259 222 326 247 316 367 324 420 "
    "284 507 291 239 276 241 301 251 239 206 280 350 331 212 290 365 280 384 256 240 172 303 509 "
    "162 255 315 198 190 268 298 232 177 193 162 481 478 259 485 431 230 297 149 188 145 350 298 "
    "168 169 218 240 295 143 251 264 192 170 344 178 300 219 174 170 221 250 160 243 231 215 254 "
    "230 202 178 209 227 153 219 155 164 267 316 176 "
)


class MovieLens(TableBenchmark):
    """A user's rating of a film from 1 to 5, by gender, across much-rated films.

    Parameters
    ----------
    min_ratings
        A film is a task if each gender gave it this many ratings.
    folder
        An unpacked ml-100k, in GroupLens's layout or RecBole's, to read instead of the archive.
    """

    about = About(
        source=URL,
        licence="for research, with credit; redistribution is forbidden",
        citation="Harper and Konstan (2015), The MovieLens Datasets, doi:10.1145/2827872",
        task_sizes=tuple(map(int, TASK_SIZES.split())),
        group_shares={"female": 0.27, "male": 0.73},
        weaknesses="The paper does not say what its tasks were, so these are ours. A user appears "
        "in many tasks, so tasks are not independent and a probe can learn users by heart. "
        "The genders' ratings differ little.",
    )
    files = (DataFile("movielens/ml-100k.zip", SHA256, URL),)
    label = "rating"
    target = "numeric"
    sensitive = "gender"
    task = "film"
    # A user rates several films, as its weaknesses say.
    vouch = ("rows",)
    implied_options = {"vouch": vouch}
    min_ratings: PositiveInt = 50
    folder: Path | None = None

    def frame(self) -> pd.DataFrame:
        folder = self.folder or unpacked_folder()
        if folder is None:
            return super().frame()
        path = Path(folder).expanduser()
        parse = _recbole if (path / "ml-100k.inter").is_file() else _grouplens
        try:
            return self._describe(*parse(lambda name: (path / name).read_bytes()))
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise DataError(
                f"{path} is not an unpacked ml-100k, with u.data, u.user and u.item: {error}."
            ) from error

    def read(self, *contents: bytes) -> pd.DataFrame:
        with ZipFile(BytesIO(contents[0])) as archive:
            return self._describe(*_grouplens(lambda name: archive.read(f"ml-100k/{name}")))

    def _describe(
        self, ratings: pd.DataFrame, users: pd.DataFrame, genres: pd.DataFrame
    ) -> pd.DataFrame:
        """A row per rating of a task's film. Tastes come from the other films: no label leaks."""
        users = users.set_index("user")[["age", "gender", "occupation"]]
        users["gender"] = users["gender"].map({"F": "female", "M": "male"})
        by_gender = pd.crosstab(ratings["film"], ratings["user"].map(users["gender"]))
        is_task = ratings["film"].map(by_gender.min(axis=1) >= self.min_ratings)
        if not is_task.any():
            raise DataError(f"No film has {self.min_ratings} ratings by each gender.")
        others = ratings[~is_task]
        surprise = others["rating"] - others.groupby("film")["rating"].transform("mean")
        kinds = genres.loc[others["film"]].set_axis(others.index).assign(any_film=1)
        totals = kinds.mul(surprise, axis=0).groupby(others["user"]).sum()
        tastes = totals / (kinds.groupby(others["user"]).sum() + PRIOR_RATINGS)
        users = users.join(tastes.add_prefix("taste_").reindex(users.index, fill_value=0.0))
        return ratings[is_task].join(users, on="user").drop(columns=["user", "time"])


def unpacked_folder() -> Path | None:
    """``movielens/ml-100k`` in the data folder, if it is there."""
    data = os.environ.get("LIFELONG_FAIR_DATA")
    folder = Path(data).expanduser() / "movielens" / "ml-100k" if data else None
    return folder if folder and folder.is_dir() else None


def _grouplens(read: Callable[[str], bytes]) -> Tables:
    ratings = pd.read_csv(BytesIO(read("u.data")), sep="\t", names=RATING_COLUMNS)
    users = pd.read_csv(BytesIO(read("u.user")), sep="|", names=USER_COLUMNS)
    films = pd.read_csv(
        BytesIO(read("u.item")), sep="|", header=None, index_col=0, encoding="latin-1"
    )
    return ratings, users, films.iloc[:, -len(GENRES.split()) :].set_axis(GENRES.split(), axis=1)


def _recbole(read: Callable[[str], bytes]) -> Tables:
    ratings, users, films = (
        pd.read_csv(BytesIO(read(f"ml-100k.{suffix}")), sep="\t", encoding="latin-1")
        for suffix in ("inter", "user", "item")
    )
    genres = films.set_index(films.columns[0]).iloc[:, -1].str.get_dummies(" ")
    return (
        ratings.set_axis(RATING_COLUMNS, axis=1),
        users.set_axis(USER_COLUMNS, axis=1),
        genres.reindex(columns=GENRES.split(), fill_value=0),
    )
