"""Lesson 13: your own data.

The point: a few lines compare models fairly on a table with text labels, missing values and
columns of different scales. Each model is scored on rows that it has not seen, and filling and
scaling are learned from the training rows alone. Here the three models differ less than the
folds do, and scaling matters far more than the choice of model.

The table here is the UCI Wine set (Forina and others), which comes with scikit-learn. For a
table of your own, set the four names below, and delete the lines that make this one.
"""

import csv
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinygrad_edu import plot
from tinygrad_edu.models import KernelSVM, LinearSVM, MLPClassifier

CSV_FILE, LABEL = "figures/13_wine.csv", "cultivar"
TEXT_COLUMNS = []  # the features that are categories, such as ["region"]; the rest are numbers
TITLE_ROWS = 0  # the number of lines above the line with the column names
Path("figures").mkdir(exist_ok=True)

# Make the table, and remove some values, since real tables often have missing values.
wine = load_wine(as_frame=True)
wine.data.loc[::15, "magnesium"] = None
wine.data[LABEL] = wine.target.map({0: "cultivar A", 1: "cultivar B", 2: "cultivar C"})
wine.data.to_csv(CSV_FILE, index=False)


def read_table(path):
    """The features X and the labels y. Text in a column of numbers is an error."""
    try:  # sep=None finds the separator: a comma, a semicolon or a tab
        table = pd.read_csv(
            path,
            sep=None,
            engine="python",
            encoding="utf-8-sig",
            skiprows=TITLE_ROWS,
            skipinitialspace=True,
            na_values="?",
            dtype=str,
            header=None,  # so that a row with too many cells is always an error
        )
        table = table.map(lambda cell: " ".join(cell.split()), na_action="ignore")
        table = table.dropna(how="all").dropna(how="all", axis=1)
        table = table.iloc[1:].set_axis(table.iloc[0].tolist(), axis=1)
        y, text = table[LABEL], table[TEXT_COLUMNS]
    except (csv.Error, IndexError, KeyError, ValueError) as error:
        raise SystemExit(
            f"{path} is not a UTF-8 table with the columns {[LABEL, *TEXT_COLUMNS]}: {error}\n"
            "Check LABEL and TEXT_COLUMNS. If it has lines above its header, set TITLE_ROWS."
        ) from None
    cells = table.drop(columns=[LABEL, *TEXT_COLUMNS])
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    for (row, column), is_text in (numbers.isna() & cells.notna()).stack().items():
        if is_text:
            raise SystemExit(
                f"Column {column!r} has {cells.at[row, column]!r} in data row {row}. Write "
                "numbers as 1065.5, or add the column to TEXT_COLUMNS if it holds categories."
            )
    if y.isna().any():
        raise SystemExit(f"Column {LABEL!r} is empty in data row {y.isna().idxmax()}.")
    return pd.get_dummies(numbers.join(text), columns=TEXT_COLUMNS, dtype=float), y


X, y = read_table(CSV_FILE)  # each category becomes a column of 0s and 1s
print(f"{len(X)} rows, {X.shape[1]} features, {X.isna().sum().sum()} missing values")

models = {
    "linear SVM": make_pipeline(SimpleImputer(), StandardScaler(), LinearSVM()),
    "RBF SVM": make_pipeline(SimpleImputer(), StandardScaler(), KernelSVM()),
    "network": make_pipeline(SimpleImputer(), StandardScaler(), MLPClassifier(random_state=0)),
    "RBF SVM, not scaled": make_pipeline(SimpleImputer(), KernelSVM()),
}
folds = StratifiedKFold(5, shuffle=True, random_state=0)  # the same five for every model
scores = pd.DataFrame({name: cross_val_score(m, X, y, cv=folds) for name, m in models.items()})
print(scores.agg(["mean", "std"]).T.round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.errorbar(scores.mean(), scores.columns, xerr=scores.std(), fmt="o", capsize=5, c="black")
left.set(xlabel="accuracy on held-out rows", title="five folds: mean and standard deviation")
left.margins(y=0.2)
left.invert_yaxis()

two_columns = X[X.columns[:2]].fillna(X.mean())
svm = models["RBF SVM"].fit(two_columns, y)
plot.boundary(svm, two_columns, y, right, legend=False)
right.set_title("the RBF SVM, on two of the columns")
figure.legend(loc="outside right center")
figure.savefig("figures/13_comparison.png")
