"""The online models, by the names that users declare and that snapshots store."""

from densio.online.adaptive import Adaptive
from densio.online.markov import Markov
from densio.online.model import OnlineModel

MODELS: dict[str, type[OnlineModel]] = {"adaptive": Adaptive, "markov": Markov}
"""The service builds a model from the declared fields that its constructor names."""
