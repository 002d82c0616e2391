"""The loader, on generated ratings: the real ones may not be redistributed."""

from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import lifelong_fair as lf
from lifelong_fair.benchmarks.movielens import GENRES, MovieLens

NAMES = GENRES.split()
POPULAR = 3


def ratings(seed=0):
    """Everyone rates the popular films, and one in four each of the others."""
    random = np.random.default_rng(seed)
    pairs = [(u, f) for u in range(1, 41) for f in range(1, 13) if f <= POPULAR or (u + f) % 4 == 0]
    frame = pd.DataFrame(pairs, columns=["user", "film"])
    return frame.assign(rating=random.integers(1, 6, len(frame)), time=0)


def layouts(rated):
    def lines(separator, rows):
        return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode("latin-1")

    users = [(u, 18 + u, "MF"[u % 2], ("artist", "none")[u % 3 > 0], 10001) for u in range(1, 41)]
    flags = [(f, "Misérables, Les", "", "", "", 0, *np.eye(18, dtype=int)[f]) for f in range(1, 13)]
    grouplens = {
        "u.data": lines("\t", rated.to_numpy()),
        "u.user": lines("|", users),
        "u.item": lines("|", flags),
    }
    recbole = {
        "ml-100k.inter": lines("\t", ["abcd", *rated.to_numpy()]),
        "ml-100k.user": lines("\t", ["abcde", *users]),
        "ml-100k.item": lines("\t", ["abc", *((f, "Title", NAMES[f]) for f in range(1, 13))]),
    }
    return grouplens, recbole


def frame_of(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return MovieLens(folder=folder, min_ratings=15).frame()


def test_the_archive_and_both_layouts_give_one_table(tmp_path):
    grouplens, recbole = layouts(ratings())
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, text in grouplens.items():
            archive.writestr(f"ml-100k/{name}", text)
    expected = MovieLens(min_ratings=15).read(content.getvalue())
    assert expected["film"].value_counts().to_dict() == {1: 40, 2: 40, 3: 40}
    assert expected["taste_Comedy"].any()
    pd.testing.assert_frame_equal(frame_of(tmp_path / "a", grouplens), expected)
    pd.testing.assert_frame_equal(frame_of(tmp_path / "b", recbole), expected)


def test_no_feature_depends_on_a_tasks_ratings(tmp_path):
    one = ratings()
    other = one.assign(rating=one["rating"].mask(one["film"] <= POPULAR, ratings(1)["rating"]))
    a, b = (frame_of(tmp_path / n, layouts(rated)[0]) for n, rated in (("a", one), ("b", other)))
    assert not a.pop("rating").equals(b.pop("rating"))
    assert a.equals(b)


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(lf.DataError, match="is not an unpacked ml-100k"):
        MovieLens(folder=tmp_path).load()
