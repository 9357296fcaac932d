"""`load`: from a model file to the estimator that it describes."""

import os
from typing import Any

from nlfa.estimators.factor_analysis import NonlinearFactorAnalysis
from nlfa.estimators.imputer import Imputer
from nlfa.estimators.monitor import Monitor
from nlfa.persistence.container import ModelFileError, read
from nlfa.persistence.section import Section, UnknownEntryError

ESTIMATORS = {kind._kind: kind for kind in (NonlinearFactorAnalysis, Imputer, Monitor)}


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that its `save` method wrote, in any release. No code from the file runs.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator : NonlinearFactorAnalysis, Imputer or Monitor

    Raises
    ------
    ValueError
        If the file is truncated, foreign, too large or of a newer format.

    Examples
    --------
    >>> import nlfa, sklearn.datasets
    >>> X = sklearn.datasets.load_iris().data
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nlfa.NonlinearFactorAnalysis(2, random_state=0).fit(X).save(f"{folder}/model.nlfa")
    ...     nlfa.load(f"{folder}/model.nlfa").n_components_
    2
    """
    tree = read(path)
    try:
        root = Section(tree)
        model = ESTIMATORS[root.tag(*ESTIMATORS)]()
        model._restore(root)
        root.close()
    except UnknownEntryError as error:
        raise ModelFileError(
            f"{path} holds the unknown {error}: it is damaged, or needs a newer nlfa."
        ) from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is not a whole nlfa model: it is damaged ({error}).") from error
    return model
