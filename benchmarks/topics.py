"""python -m benchmarks.topics checks that `choose_k` and `AutoClustering` find ten topics in embeddings.

It needs onnxruntime, tokenizers<1 and huggingface_hub, and fetches all-MiniLM-L6-v2. The goal is the adjusted
mutual information of k-means told k, less 0.05. The exit status is 1 if any result misses it.
"""

import itertools
import sys

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import normalize

import gputax
from benchmarks.topic_sentences import STYLES, TOPICS, sentences

MODEL = "Xenova/all-MiniLM-L6-v2"  # the ONNX copy of sentence-transformers/all-MiniLM-L6-v2
BATCH = 50
MARGIN = 0.05


def embed(texts: list[str]) -> np.ndarray:
    """Unit vectors: the mean of the model's outputs over each sentence's tokens."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    sums = []
    for start in range(0, len(texts), BATCH):
        encodings = tokenizer.encode_batch(texts[start : start + BATCH])
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        outputs = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums.append((outputs * mask[..., None]).sum(axis=1))
    return normalize(np.concatenate(sums)).astype(np.float32)


def check(X: np.ndarray, topics: np.ndarray, metric: str) -> bool:
    """Print a line for each way to choose, and return whether all meet the goal."""

    def kmeans(k: int) -> gputax.KMeans:
        return gputax.KMeans(k, metric=metric, n_init=10, random_state=0)

    goal = adjusted_mutual_info_score(topics, kmeans(len(TOPICS)).fit_predict(X)) - MARGIN
    models = {"AutoClustering": gputax.AutoClustering(metric=metric, random_state=0)}
    for max_k in (10, 20):
        choice = gputax.validity.choose_k(X, gputax.KMeans(metric=metric), range(1, max_k + 1))
        models[f"choose_k up to {max_k}"] = kmeans(choice.best_k)
    scores = []
    for name, model in models.items():
        labels = model.fit_predict(X)
        scores.append(adjusted_mutual_info_score(topics, labels))
        print(f"  {metric:10} {name:18} k = {labels.max() + 1:<3} AMI {scores[-1]:.3f}, goal {goal:.3f}")
    return min(scores) >= goal


if __name__ == "__main__":
    passed = []
    for style, n in itertools.product(STYLES, (300, 3000)):
        print(f"{n} sentences, {style}")
        texts, topics = sentences(n, style)
        X = embed(texts)
        passed += [check(X, topics, metric) for metric in ("cosine", "euclidean")]
    sys.exit(not all(passed))
