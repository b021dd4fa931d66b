"""Boltzmann machines and sigmoid belief networks as scikit-learn estimators."""

from skbm._data.distribution import CellDistribution
from skbm._estimators.bm import BoltzmannMachine
from skbm._estimators.dbm import DeepBoltzmannMachine
from skbm._estimators.dbn import DeepBeliefNetwork
from skbm._estimators.dbn_classifier import DeepBeliefClassifier
from skbm._estimators.imputer import BoltzmannImputer
from skbm._estimators.nade import NADE
from skbm._estimators.outliers import BoltzmannOutlierDetector
from skbm._estimators.patches import PatchFeatures
from skbm._estimators.rbm import RestrictedBoltzmannMachine
from skbm._estimators.rbm_classifier import RBMClassifier
from skbm._estimators.regressors import DeepBeliefRegressor, RBMRegressor
from skbm._estimators.sbn import DescriptionLength, SigmoidBeliefNetwork
from skbm._inference.partition import LogPartition
from skbm._learn.trainer import DivergenceError

__version__ = "0.4.0"

__all__ = [
    "NADE",
    "BoltzmannImputer",
    "BoltzmannMachine",
    "BoltzmannOutlierDetector",
    "CellDistribution",
    "DeepBeliefClassifier",
    "DeepBeliefNetwork",
    "DeepBeliefRegressor",
    "DeepBoltzmannMachine",
    "DescriptionLength",
    "DivergenceError",
    "LogPartition",
    "PatchFeatures",
    "RBMClassifier",
    "RBMRegressor",
    "RestrictedBoltzmannMachine",
    "SigmoidBeliefNetwork",
]
