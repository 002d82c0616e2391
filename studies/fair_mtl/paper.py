"""The figures that the paper reports in its Tables 1 and 2, for the two public datasets."""

import pandas as pd

TABLE_1 = ("STL", "STL constrained", "MTL", "MTL hard")
TABLE_2 = ("M1", "M2", "M3", "MTL hard")
# Per method: ERR, its standard deviation, FAIR, its standard deviation.
_ROWS = {
    TABLE_1: """
school    same out 15.30 .60 .110 .005 16.37 .34 .044 .003 10.71 .57 .077 .003 11.78 .75 .011 .000
movielens same out 30.30 1.98 .160 .008 32.42 1.14 .048 .002 15.15 .60 .112 .008 17.27 .76 .000 .000
school    same in 14.23 .70 .118 .006 15.30 .81 .052 .003 9.64 .40 .085 .004 10.71 .52 .019 .001
movielens same in 28.18 1.35 .171 .010 30.30 1.28 .059 .002 13.03 .47 .123 .007 15.15 .73 .011 .001
school    new out 18.36 1.12 .121 .007 19.43 .80 .055 .003 13.77 .52 .088 .003 14.84 .74 .022 .001
movielens new out 33.33 2.14 .176 .009 35.45 1.84 .064 .004 18.18 .76 .128 .007 20.3 1.18 .016 .001
school    new in 17.29 .73 .129 .007 18.36 .88 .063 .004 12.70 .50 .096 .005 13.77 .76 .030 .002
movielens new in 31.21 1.63 .187 .007 33.33 1.28 .075 .004 16.06 .92 .139 .011 18.18 .79 .027 .001
""",
    TABLE_2: """
school    same out 12.34 .75 .013 .001 13.44 1.04 .017 .002 12.93 .79 .018 .002 11.78 .75 .011 .000
movielens same out 17.12 .65 .009 .000 19.21 .87 .014 .002 18.01 .76 .012 .002 17.27 .76 .007 .000
school    same in 11.01 .91 .020 .001 12.01 1.01 .022 .002 13.31 1.23 .025 .002 10.71 .52 .019 .001
movielens same in 15.65 .73 .010 .001 18.97 .67 .017 .004 17.11 .78 .015 .003 15.15 .73 .011 .001
school    new out 15.64 .79 .032 .002 16.43 1.11 .044 .004 17.21 1.32 .041 .004 14.84 .74 .022 .001
movielens new out 19.2 1.35 .025 .002 21.21 1.35 .031 .004 20.12 1.43 .030 .003 20.3 1.18 .016 .001
school    new in 14.72 .87 .038 .002 18.02 1.07 .042 .003 17.92 .87 .056 .003 13.77 .76 .030 .002
movielens new in 19.98 .74 .038 .002 20.12 1.12 .037 .003 19.93 1.53 .038 .004 18.18 .79 .027 .001
""",
}
CASE = ["benchmark", "tasks", "group_input"]
COLUMNS = ["paper_err", "paper_err_sd", "paper_fair", "paper_fair_sd"]


def reported(methods: tuple[str, str, str, str]) -> pd.DataFrame:
    """A row per case and method of `TABLE_1` or `TABLE_2`."""
    rows = []
    for line in _ROWS[methods].strip().splitlines():
        benchmark, tasks, group_input, *numbers = line.split()
        for at, method in enumerate(methods):
            figures = map(float, numbers[4 * at : 4 * at + 4])
            rows.append([benchmark, tasks, group_input, method, *figures])
    return pd.DataFrame(rows, columns=[*CASE, "method", *COLUMNS])
