"""Says in plain words what was tried and why one candidate won."""

from typing import Any

from gputax.auto.search import Candidate

_NAMES = {
    "kmeans": "k-means",
    "kmedoids": "k-medoids",
    "gmm": "a Gaussian mixture",
    "mst": "a cut of the spanning tree",
    "spectral": "spectral clustering",
}


def describe(candidate: Candidate, winner: Candidate | None) -> dict[str, Any]:
    """An entry of `candidates_`."""
    return {
        "method": candidate.setting.method,
        "options": dict(candidate.setting.options),
        "n_pieces": len(candidate.owners),
        "n_apart": candidate.verdict.n_groups,
        "evidence": candidate.verdict.weakest if candidate.verdict.n_groups > 1 else None,
        "links_cut": candidate.links_cut,
        "score": candidate.score,
        "chosen": candidate is winner,
    }


def no_groups(n_tried: int) -> str:
    return f"One group: none of the {n_tried} splits that were tried shows a clear gap or valley."


def why(winner: Candidate, is_count_given: bool) -> str:
    k = winner.n_groups
    name = _NAMES[winner.setting.method]
    n_apart = winner.verdict.n_groups
    if not is_count_given:
        sentences = [f"{k} groups, with a gap or a valley of low density between them, found by {name}."]
    else:
        sentences = [f"{k} groups, as asked, found by {name}.", _how_far_apart(n_apart, k)]
    if len(winner.owners) > k:
        sentences.append(f"Its {len(winner.owners)} pieces were joined wherever nothing parts them.")
    if winner.links_cut == 0:
        sentences.append("No link between nearest neighbours leaves a group.")
    else:
        share = f"{winner.links_cut:.1%}" if winner.links_cut >= 0.001 else "under 0.1%"
        sentences.append(f"On average, {share} of a group's links to nearest neighbours leave it.")
    return " ".join(sentences)


def _how_far_apart(n_apart: int, k: int) -> str:
    if n_apart == k:
        return "Gaps or valleys of low density lie between them."
    if n_apart == 1:
        return "No clear gap or valley lies between them."
    return f"Clear gaps or valleys part them into only {n_apart}."


def basis(n_rows: int, n_sampled: int, n_outliers: int) -> str:
    """On which rows the choice rests; empty if on all."""
    text = f" The choice was made on {n_sampled:,} of the {n_rows:,} rows." if n_sampled < n_rows else ""
    if n_outliers == 1:
        text += " 1 outlier had no say in the choice."
    elif n_outliers:
        text += f" {n_outliers:,} outliers had no say in the choice."
    return text
