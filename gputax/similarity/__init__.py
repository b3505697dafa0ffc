"""Similarity of binary data, and correlation."""

from gputax.similarity.bits import binarize, binary
from gputax.similarity.correlations import Concordance, Correlation, concordance, correlation, critical_r

__all__ = ["Concordance", "Correlation", "binarize", "binary", "concordance", "correlation", "critical_r"]
