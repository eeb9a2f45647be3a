"""What the reports call the figures of `metrics.json`."""

NAMES = {
    "n": "rows",
    "accuracy": "accuracy",
    "strict_accuracy": "strict accuracy",
    "mae": "MAE",
    "amae": "MAE over grades",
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
MEANINGS = {
    "accuracy": "Right grade (accuracy)",
    "strict_accuracy": "Strict accuracy",
    "mae": "Mean error in grades (MAE; lower is better)",
    "amae": "The same, with every grade counting equally",
    "qwk": "Agreement beyond chance (quadratic weighted kappa)",
    "rps": "Error of the probabilities (ranked probability score; lower is better)",
    "log_loss": "Log loss (lower is better)",
    "coverage": "True grade within the grade interval (coverage)",
    "width": "Grades in a grade interval, on average",
}
OF_GRADES = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "PPV", "npv": "NPV"}
OF_RISKS = {
    "auc": "AUC",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "observed_over_expected": "observed / expected",
}
LEGEND = (
    "MAE is the mean absolute error in grades and RPS the ranked probability score; lower is better for "
    "both. Kappa is weighted quadratically."
)
END_GRADES = (
    "On the rows of the two end grades, the likelier of the two is chosen; strict accuracy keeps the "
    "method's own prediction, and so counts the middle grade as wrong."
)
