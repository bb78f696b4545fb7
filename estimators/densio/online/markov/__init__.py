"""The paper's online dynamic Bayesian network: a Markov chain over states that are known."""

from densio.online.markov.model import Markov
from densio.online.markov.workspace import MAX_STATES

__all__ = ["MAX_STATES", "Markov"]
