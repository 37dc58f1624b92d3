"""The authors' ten metrics, and boundary F1. Inputs are metres."""

import numpy as np

# Each metric's heading, in the order of the authors' tables.
HEADINGS = {
    "abs_rel": "AbsRel",
    "sq_rel": "SqRel",
    "rmse_linear": "RMSE (m)",
    "rmse_log": "RMSE log",
    "log10": "log10",
    "delta1": "delta1",
    "delta2": "delta2",
    "delta3": "delta3",
    "i_rmse": "iRMSE (1/m)",
    "silog_rmse": "SILog (x100)",
    "boundary_f1": "Boundary F1",
}
_EDGE_RATIOS = np.linspace(1.05, 1.25, 10)
_CHUNK = 2**16  # pixels at a time: temporaries stay in the CPU's cache, even for 24 megapixels


def _sums(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    error, ratio = predicted - truth, predicted / truth
    log_error, factor = np.log(ratio), np.maximum(ratio, truth / predicted)
    terms = [abs(error) / truth, error**2 / truth, error**2, (1 / predicted - 1 / truth) ** 2]
    terms += [log_error**2, abs(log_error), log_error]
    within = [np.count_nonzero(factor < 1.25**power) for power in (1, 2, 3)]
    return np.array([term.sum() for term in terms] + within, float)


def depth_metrics(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """For the valid pixels of one frame, as two flat arrays of positive metres."""
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(truth), _CHUNK))
    averages = np.sum([_sums(predicted[chunk], truth[chunk]) for chunk in chunks], axis=0) / len(truth)
    abs_rel, sq_rel, squared, inverse, log_squared, log_absolute, log_mean, *deltas = averages.tolist()
    return {
        "abs_rel": abs_rel,
        "sq_rel": sq_rel,
        "rmse_linear": squared**0.5,
        "rmse_log": log_squared**0.5,
        "log10": log_absolute / float(np.log(10)),
        **{f"delta{power}": share for power, share in enumerate(deltas, 1)},
        "i_rmse": inverse**0.5,
        "silog_rmse": 100 * max(log_squared - log_mean**2, 0) ** 0.5,
    }


def boundary_f1(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Depth Pro's scale-invariant F1 of occluding edges, on HxW maps. A step into a hole (truth 0) is no edge."""
    precision, recall = np.zeros((2, len(_EDGE_RATIOS)))
    valid = truth > 0
    for first, second in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[1:], np.s_[:-1])):
        for far, near in ((first, second), (second, first)):
            stepped = (predicted[far] > 1.04 * predicted[near]) | (truth[far] > 1.04 * truth[near])
            where = stepped & valid[far] & valid[near]  # the few pixels that can be an edge at any ratio
            ours, theirs = (
                depth[far][where] / depth[near][where] > _EDGE_RATIOS[:, None] for depth in (predicted, truth)
            )
            shared = (ours & theirs).sum(axis=1)
            precision += shared / ours.sum(axis=1).clip(1) / 4
            recall += shared / theirs.sum(axis=1).clip(1) / 4
    return float(np.average(2 * precision * recall / (precision + recall).clip(1e-12), weights=_EDGE_RATIOS))


def interval(per_frame: np.ndarray) -> tuple[float, float]:
    """The 95% bootstrap interval of the mean over frames."""
    rng = np.random.default_rng(0)
    resampled = [rng.choice(per_frame, len(per_frame)).mean() for _ in range(1000)]
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
