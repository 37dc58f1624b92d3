"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from timm.optim import Muon
from torch import nn


@dataclass
class OptimiserConfig:
    """The defaults are the paper's. Muon needs fewer steps than Adam where a network starts from nothing."""

    steps: int = 0
    learning_rate: float = 3e-5
    optimiser: Literal["adam", "muon"] = "adam"
    weight_decay: float = 0.0
    warmup_steps: int = 100
    schedule: Literal["exponential", "linear"] = "exponential"  # to 1% at step 25,000, or to 0 at the last step

    def learning_rate_factor(self, step: int) -> float:
        if step < self.warmup_steps:
            return step / self.warmup_steps
        if self.schedule == "linear":
            return (self.steps - step) / max(self.steps - self.warmup_steps, 1)
        return math.pow(0.01, min((step - self.warmup_steps) / max(25_000 - self.warmup_steps, 1), 1))

    def build(self, parameters: Iterable[nn.Parameter]) -> OptimizerLRSchedulerConfig:
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        optimiser: torch.optim.Optimizer
        if self.optimiser == "muon":
            optimiser = Muon(trained, self.learning_rate, self.weight_decay, nesterov=True)
        else:
            optimiser = torch.optim.AdamW(trained, self.learning_rate, weight_decay=self.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: self.learning_rate_factor(step))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
