"""R² and the coverage of 90% intervals, on tables that had no part in the defaults."""

import numpy as np
import pandas as pd
from common import arguments, cpu_timed, header, row
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import load

from skbm import DeepBeliefRegressor, RBMRegressor

#: Package, item, target, and columns that give the target away.
TABLES = {
    "concrete": ("modeldata", "compressive_strength", []),
    "Boston": ("MASS", "medv", []),
    "Wage": ("ISLR", "wage", ["logwage"]),
    "CollegeDistance": ("AER", "score", []),
    "Computers": ("Ecdat", "price", []),
    "Sacramento": ("modeldata", "price", []),
}

if __name__ == "__main__":
    header(
        "Table",
        "`RidgeCV`",
        "`MLPRegressor`",
        "RBM",
        "Coverage",
        "CPU seconds",
        "Deep belief",
        "Coverage",
        "CPU seconds",
    )
    for name in arguments(__doc__, TABLES, data=False).parts:
        package, target, dropped = TABLES[name]
        table = load(package, name, 3000)
        X, y, n = table.drop(columns=[target, *dropped]), table[target], int(0.7 * len(table))
        wide, cells = pd.get_dummies(X, dtype=float), []
        for peer in (RidgeCV(), MLPRegressor(random_state=0)):
            scaled = TransformedTargetRegressor(
                make_pipeline(StandardScaler(), peer), transformer=StandardScaler()
            )
            cells.append(f"{scaled.fit(wide[:n], y[:n]).score(wide[n:], y[n:]):.3f}")
        for kind in (RBMRegressor, DeepBeliefRegressor):
            model, seconds = cpu_timed(kind(random_state=0).fit, X[:n], y[:n])
            covered = np.mean(y[n:].between(*model.predict_quantiles(X[n:], [0.05, 0.95]).T))
            cells += [f"{model.score(X[n:], y[n:]):.3f}", f"{covered:.0%}", f"{seconds:.0f}"]
        row(name, *cells)
