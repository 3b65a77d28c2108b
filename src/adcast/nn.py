"""For writing a network of one's own. See docs/models.md."""

from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import MLP
from adcast.models.neural.model import network
from adcast.models.neural.options import NetworkOptions

__all__ = ["MLP", "Embedding", "NetworkOptions", "network"]
