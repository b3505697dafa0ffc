"""Three ways to cluster 178 wines, compared with the cultivars that they come from."""

from pathlib import Path

from sklearn.metrics import adjusted_rand_score

import gputax

table = gputax.read_table(Path(__file__).with_name("wine.csv"))
cultivars = [name[0] for name in table.ids]

pca = gputax.PCA(0.8, standardize=True)
scores = pca.fit_transform(table.values)
print(f"{pca.n_components_} components explain {pca.explained_variance_ratio_.sum():.0%} of the variance")

for method in (gputax.KMeans, gputax.FuzzyCMeans, gputax.GaussianMixture):
    labels = method(3, n_init=10, random_state=0).fit_predict(scores)
    print(f"{method.__name__}: adjusted Rand index {adjusted_rand_score(cultivars, labels):.2f}")
