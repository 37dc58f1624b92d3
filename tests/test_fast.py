import numpy as np
import pytest
import torch
from diffusers import AutoencoderTiny

from depthmaster import DepthEstimator, DepthMasterError
from depthmaster.model import fast

PICTURE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), dtype=np.uint8)


@pytest.fixture
def estimator(standin, tmp_path, monkeypatch):
    torch.manual_seed(0)
    AutoencoderTiny().save_pretrained(tmp_path)
    monkeypatch.setenv("DEPTHMASTER_TAESD", str(tmp_path))
    return DepthEstimator.from_pretrained(standin, "cpu", "fp32", fast=True)


def test_it_stops_where_it_would_give_another_result(estimator):
    for _ in range(2):
        with pytest.raises(DepthMasterError, match="past the bound"):
            estimator.predict(PICTURE, 0)


def test_it_prints_the_true_difference_once(estimator, standin, monkeypatch, capsys):
    monkeypatch.setattr(fast, "MAX_MEAN_DIFFERENCE", 1)
    values = [estimator.predict(PICTURE, 0).values for _ in range(2)][-1]
    difference = abs(values - DepthEstimator.from_pretrained(standin, "cpu", "fp32").predict(PICTURE, 0).values).mean()
    assert difference > 0.01
    assert capsys.readouterr().err.count(f"by {difference:.4f} on average") == 1
