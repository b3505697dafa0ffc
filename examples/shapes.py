"""Draws what each method finds in five generated shapes, to shapes.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons

import gputax

rng = np.random.default_rng(0)
strips = rng.normal(0, (3, 0.3), (600, 2)) + np.outer(np.arange(600) % 3, (0, 2))
touching, _ = make_blobs((350, 150, 100), centers=[(0, 0), (4.2, 0), (2, 3.8)], random_state=0)
noisy_moons = np.vstack(
    [make_moons(600, noise=0.06, random_state=0)[0], rng.uniform((-2, -2), (3, 2), (12, 2))]
)
SHAPES = {  # the rows, and the k that the methods which need one are told
    "touching": (touching, 3),
    "strips": (strips, 3),
    "rings": (make_circles(600, noise=0.04, factor=0.45, random_state=0)[0], 2),
    "moons, outliers": (noisy_moons, 2),
    "one population": (rng.lognormal(0, 0.6, (600, 2)), 2),
}
METHODS = {
    "AutoClustering": lambda k: gputax.AutoClustering(random_state=0),
    "HDBSCAN(20)": lambda k: gputax.HDBSCAN(20),
    "KMeans(k)": lambda k: gputax.KMeans(k, random_state=0),
    "GaussianMixture(k)": lambda k: gputax.GaussianMixture(k, random_state=0),
    "SpectralClustering(k)": lambda k: gputax.SpectralClustering(k, random_state=0),
    "SpanningTreeClustering(k)": gputax.SpanningTreeClustering,
}
COLOURS = np.array(
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"]
)  # -1 is last

figure, axes = plt.subplots(len(SHAPES), len(METHODS), figsize=(11, 7.5), layout="constrained")
for row, (shape, (X, k)) in zip(axes, SHAPES.items(), strict=True):
    row[0].set_ylabel(shape)
    for ax, make in zip(row, METHODS.values(), strict=True):
        ax.scatter(*X.T, c=COLOURS[make(k).fit_predict(X)], s=5, linewidths=0)
        ax.set(xticks=[], yticks=[])
for ax, name in zip(axes[0], METHODS, strict=True):
    ax.set_title(name, fontsize=9)
figure.savefig("shapes.png", dpi=80)
