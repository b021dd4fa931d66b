"""Docstring entries that mean the same in every estimator, written once."""

import re
from textwrap import indent
from typing import TypeVar

_ENTRIES = {
    "visible_units": """\
visible_units : str, sequence or mapping, default="auto"
    "bernoulli", "spin", "ordered", "gaussian" or "categorical": one for all columns, one
    a column, or a mapping from column names or positions. "auto" decides by value: -1/+1
    is spin, any other two values are Bernoulli, text and category dtypes are categorical,
    and other numbers are ordered. An ordered column learns its own distribution, so it
    needs no scaling, and its samples keep to its range and grid. A tuple of columns mapped
    to "categorical" is one one-hot variable. A subclass of `skbm.units.Units` can stand
    for a name. "count" is for word counts and TF-IDF: a unit says whether a word occurs. "auto"
    takes it for 100 or more columns that are mostly 0, and look like those.
{missing_values}""",
    "missing_values": """\
missing_values : float, default=np.nan
    A number that marks missing cells, as NaN and None always do. With 0, the cells that a
    sparse matrix does not store are missing.""",
    "hidden_units": """\
hidden_units : {"auto", "bernoulli", "rectified"} or subclass of Units, default="auto"
    Rectified units are Gaussians truncated at 0. They cannot be coupled to each other or to
    Gaussian columns, so they need a single hidden layer. "auto" is "rectified" where that is
    possible and some column has more than two values, else "bernoulli".""",
    "chains": """\
n_gibbs_steps : int or "auto", default="auto"
    Gibbs sweeps an update: the k of CD-k and PCD-k. "auto" is 5 if all columns are binary
    or any is Gaussian, else 1. More give better samples and likelihood, at more cost.
n_chains : int or "auto", default="auto"
    Persistent chains (on each rung, for "pt"). "auto" is the batch size. "cd" ignores it.
n_temperatures : int, default=8
    Rungs of the ladder for "pt". Their spacing tunes itself.""",
    "sparsity_target": """\
sparsity_target : float, "auto" or None, default="auto"
    Mean activity that hidden units are pulled toward, and that Bernoulli ones start at.
    "auto" starts about 40 of those active (a tenth to a half), and pulls only if most
    columns are Gaussian, and then gently. None starts half active, and does not pull.""",
    "output_layers": """\
output_layers : {"top", "all"}, default="top"
    Which hidden layers `transform` returns.""",
    "model_moments": """\
algorithm : {"pcd", "cd", "pt"}, default="pcd"
    Where model moments come from: persistent chains, chains started at each batch,
    or parallel tempering.""",
    "image_shape": """\
image_shape : tuple of int, "auto" or None, default="auto"
    Height and width, to draw each row as an image. "auto" is a square if the columns
    make one of at least 6 by 6. None draws one heat map, with the columns' names.""",
    "display": """\
ax : matplotlib Axes, default=None
    Where to draw; by default a new figure.
**style : dict
    Passed on to matplotlib.

Returns
-------
display : object
    The display, with ``ax_`` and ``figure_``.""",
    "given_layer": """\
components : array-like of shape (n_components, n_units)
    Couplings between hidden and visible units, laid out as in `components_`.
intercept_visible : array-like of shape (n_units,)
    Visible biases.
intercept_hidden : array-like of shape (n_components,)
    Hidden biases.""",
    "given_stack": """\
coefs : list of array-like
    ``coefs[l]`` has shape (size of layer l, size of layer l + 1).
intercepts : list of array-like
    Biases of each layer, the visible one first.""",
    "l1_penalty": """\
l1_penalty : float, default=0.0
    Adds this times the absolute couplings to the mean loss. Only the algorithms that
    use L-BFGS reach exact zeros.""",
    "training": """\
learning_rate : float or "auto", default="auto"
    A relative rate: 0.05 gives the step that suits the data, the model and the optimiser,
    and 0.1 twice that. It falls to zero during `fit`. "auto" is 0.05, with a second try
    at 0.01 if training diverges. To tune it, search from 0.001 to 0.1.
optimizer : {"auto", "whitened", "sgd", "adam"}, default="auto"
    All take centred steps. "whitened" also damps the directions in which the units vary
    most. "auto" is "adam" for a sigmoid belief network or a discriminative term; "sgd" for
    rectified units, batches under 32 rows, or one Gibbs step on binary or Gaussian data;
    and otherwise "whitened".
batch_size : int or "auto", default="auto"
    Rows an update. "auto" is 100.
n_iter : int or "auto", default="auto"
    Most epochs. "auto" grows with the data, up to about half a minute of work. It is long
    if all columns are binary or any is Gaussian. Otherwise it is about 1,000 updates or 10
    epochs, whichever is more. That suits features; raise it for better samples.
weight_decay : float or "auto", default="auto"
    Adds ``weight_decay / 2`` times the squared couplings to the mean loss. "auto" falls
    with the number of rows.
early_stopping : bool, default=True
    Hold rows out, and cut the run short if their estimated log-likelihood falls. With
    ``n_iter="auto"``, most models also stop once it levels off. The rows rejoin for the
    last stretch. Skipped if fewer than 10 rows would be held out.
validation_fraction : float, default=0.1
    Share of the rows to hold out, up to 1,000 rows.
warm_start : bool, default=False
    Make `fit` go on from the fitted parameters.
{running}""",
    "layer_attributes": """\
components_ : ndarray of shape (n_components, n_units)
    Couplings between hidden and visible units, in the order of the columns. An ordered
    column has two units: one rises with its value, and the other with its distance from
    the middle. With more than 48 ordered columns each has the first only. A categorical
    column has one unit a level, a column with no values has none, and any other has one.
intercept_visible_ : ndarray of shape (n_units,)
    Visible biases.
intercept_hidden_ : ndarray of shape (n_components,)
    Hidden biases.""",
    "attributes": """\
{column_attributes}
visible_location_, visible_scale_ : ndarray of shape (n_features,)
    A binary or Gaussian unit holds ``(column - location) / scale``; other columns have 0
    and 1. A Gaussian column's scale is its learned deviation given the other units.
marginals_ : list of length n_features
    A dict that describes each ordered column; None for others. Its "typical" holds the
    median of each bin, and its "statistics" the values that the column's units take there.
hidden_units_ : str or subclass of Units
    The type of the hidden units.
hidden_location_, hidden_scale_ : ndarray of shape (n_components,) or None
    `transform` gives ``max(mean - location, 0) * scale``, which suits a linear model. `fit`
    sets them for rectified units, and for a one-layer sigmoid belief network on data that
    is neither binary nor Gaussian. If they are None, `transform` gives the means.
config_ : dict
    The settings of the last stage of training, with each "auto" resolved. Its "n_iter" is
    the epochs planned, and its "n_held_out" the rows held out for early stopping.
n_iter_ : int
    Epochs run.
history_ : list of dict
    For each epoch, its ``epoch``, ``learning_rate``, ``seconds`` since the call began
    and ``validation_score``, which is NaN where it was not measured.
{names}""",
    "running": """\
n_jobs : int, default=None
    Joblib jobs for annealing, sampling and blocks of rows. None is what a joblib context
    sets, or else as many as BLAS has threads. Results do not depend on it.
verbose : int, default=0
    If above 0, show progress bars, which need the ``progress`` extra.
random_state : int, RandomState or None, default=None
    Seeds training and every later estimate.""",
    "names": """\
n_features_in_ : int
    Number of columns.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if they are all strings.""",
    "column_attributes": """\
visible_units_ : ndarray of shape (n_features,)
    The unit type of each column.
categories_ : list of length n_features
    The levels of each categorical column, in the order of its units; None for others.
pooled_categories_ : list of length n_features
    For each column, the rare levels that share one unit. That needs over 1,000 levels. The
    first stands for them all in `categories_`.""",
    "sample": """\
n_samples : int, default=1
    Number of rows to draw, for each row of `given`.
given : mapping, array-like or data frame, default=None
    One row or several, with NaN or nothing in the cells to draw. A value is kept. A tuple
    ``(low, high)`` is a range that includes its ends, with None for an open one, and a set
    or list is a choice of values. Ranges and sets are met by drawing until enough rows
    do, and refused if that would take over two million draws.
missing : bool, default=False
    Leave cells missing at the rates, and in the patterns, of the data of the latest fit.
random_state : int, RandomState or Generator, default=None
    Seeds the draws. If None, the estimator's `random_state` does.""",
    "samples": """\
X : ndarray or data frame of shape (n_given * n_samples, n_features)
    Rows in the data's own labels and units, those of the first `given` row first. A model
    fitted on a frame returns a frame with the same columns and dtypes.""",
    "regressor_attributes": """\
estimators_ : list of list of classifiers
    For each target, one to three classifiers of its bins, each fitted without a fold of the
    rows. Their log-probabilities are averaged.
trust_ : ndarray of shape (n_targets,)
    The factor on what they add to the trend, chosen on those folds. 0 leaves the trend alone.""",
    "wrapped": """\
estimator : skbm estimator, default=None
    The generative model to fit. By default it is a `NADE`, or a `RestrictedBoltzmannMachine`
    for ratings, more than 200 columns, Dask arrays and tensors.""",
    "wrapped_attributes": """\
estimator_ : skbm estimator
    The fitted model.
passthrough_columns_ : list of int
    Positions of the dates, identifiers and free text, which are not modelled.""",
    "given_columns": """\
visible_units : str or sequence of str, default="bernoulli"
    The unit type of each column.
categories : sequence, default=None
    For each column its levels or their number, or None if it is not categorical.
marginals : sequence, default=None
    For each column its entry in a fitted model's `marginals_`. Ordered columns need it.
visible_location, visible_scale : array-like of shape (n_features,), default=None
    A binary or Gaussian unit holds ``(column - location) / scale``, and a Gaussian one has
    variance 1 there. By default 0 and 1.
**params : dict
    Further constructor parameters. Hidden units are Bernoulli unless `hidden_units`, where
    the estimator has it, names another type. `transform` gives their means, unscaled.""",
}

Documented = TypeVar("Documented")


def shared_docs(target: Documented) -> Documented:
    """Expand each line of a docstring that is just ``{name}``."""
    target.__doc__ = _expanded(target.__doc__ or "")
    return target


def _expanded(text: str) -> str:
    return re.sub(
        r"^( *)\{(\w+)\}$",
        lambda match: indent(_expanded(_ENTRIES[match[2]]), match[1]),
        text,
        flags=re.MULTILINE,
    )
