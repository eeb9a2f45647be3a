"""What the reports call the figures of `metrics.json`."""

NAMES = {
    "n": "rows",
    "accuracy": "accuracy",
    "strict_accuracy": "strict accuracy",
    "mae": "MAE",
    "amae": "MAE over classes",
    "qwk": "kappa",
    "rps": "RPS",
    "log_loss": "log loss",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "coverage": "coverage",
    "width": "width",
    "tree_variance": "tree variance",
}
LEGEND = (
    "MAE is the mean absolute error in grades and RPS the ranked probability score; lower is better for "
    "both. Kappa is weighted quadratically."
)
END_GRADES = (
    "On the rows of the two end grades, the likelier of the two is chosen; strict accuracy keeps the "
    "method's own prediction, and so counts the middle grade as wrong."
)
