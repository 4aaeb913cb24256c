"""Lesson 13: your own data.

The point: a table with text labels, gaps and columns of all sizes becomes a fair comparison in
a few lines. Each model is judged on rows that it has not seen, and filling and scaling are
learned from the training rows alone. Here the three models differ less than the folds do, and
scaling matters far more than the choice between them.

The table here is the UCI Wine set (Forina and others), which comes with scikit-learn. For a
table of your own, set CSV_FILE and LABEL, and drop the lines that make this one.
"""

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
Path("figures").mkdir(exist_ok=True)

# Make the table, with some of its values knocked out, as they would be in yours.
wine = load_wine(as_frame=True)
wine.data.loc[::15, "magnesium"] = None
wine.data[LABEL] = wine.target.map({0: "cultivar A", 1: "cultivar B", 2: "cultivar C"})
wine.data.to_csv(CSV_FILE, index=False)

table = pd.read_csv(CSV_FILE)
X = pd.get_dummies(table.drop(columns=LABEL))  # a column of text would become 0s and 1s
y = table[LABEL]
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
