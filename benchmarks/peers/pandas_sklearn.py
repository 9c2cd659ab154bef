"""AUC, average precision and the confusion matrix of a file, once, for all its rows together."""

import sys

import pandas as pd
from sklearn import metrics

path, columns = sys.argv[1], ["score", "label"]
if path.endswith(".parquet"):
    frame = pd.read_parquet(path, columns=columns)
elif path.endswith(".csv"):
    frame = pd.read_csv(path, usecols=columns)
else:
    frame = pd.read_json(path, lines=True)
print(metrics.roc_auc_score(frame.label, frame.score))
print(metrics.average_precision_score(frame.label, frame.score))
print(metrics.confusion_matrix(frame.label, frame.score >= 0.5))
