"""Matplotlib plots. Each takes `ax=`, or makes a figure of a fitting size, and returns the axes.

Names are drawn as they are, never as mathematics. Groups differ by marker and number as well as by colour.
"""

from gputax.plot.groups import euler_circles, means, rays, silhouette
from gputax.plot.matrices import correlation_map, heat_map, loadings, u_matrix
from gputax.plot.points import choice_of_k, projection, scree
from gputax.plot.trees import dendrite, dendrogram, pleiades

__all__ = [
    "choice_of_k",
    "correlation_map",
    "dendrite",
    "dendrogram",
    "euler_circles",
    "heat_map",
    "loadings",
    "means",
    "pleiades",
    "projection",
    "rays",
    "scree",
    "silhouette",
    "u_matrix",
]
