"""The calls of the Train tab."""

import warnings

import numpy as np

from .display import shown
from .network import Network
from .perceptron import Perceptron
from .run import choice
from .svm import SVM

MODELS = {"network": Network, "perceptron": Perceptron, "svm": SVM}
run = None

# A run reports what matters as a sentence, so the same facts need not come as warnings.
warnings.simplefilter("ignore")


def start(settings):
    """Begin a new run. A bad setting gives a sentence in place of the state."""
    global run
    run, data = None, {}
    try:
        new = MODELS[choice("The model", settings["model"], MODELS)](settings)
        data = new.data()
        if len(np.unique(new.y)) < 2:
            raise ValueError("Add points of at least two classes: pick a class, then click.")
        new.build()
    except ValueError as error:
        return {"data": data, "problem": str(error)}
    run = new
    return {"data": data, "state": run.look(playing=False)}


def advance(playing):
    run.advance(playing)
    return {"state": run.look(playing)}


def look():
    return {"state": run.look(playing=False)}


def explain():
    return shown(run.explain())


def script():
    return run.script + run.ending()
