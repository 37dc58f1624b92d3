"""The paper's losses. Maps are Bx1xHxW; masks are boolean and True where a label exists."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, kl_div, log_softmax


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean over valid elements, or 0 if there is none."""
    valid = valid.expand_as(values)
    return torch.where(valid, values, 0).sum() / valid.sum().clamp(min=1)


def masked_mse(prediction: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    return masked_mean((prediction.float() - target.float()).square(), valid)


def penalise(error: Tensor, penalty: str, delta: float) -> Tensor:
    """`huber` is quadratic up to `delta` and linear beyond. The paper's `reverse_huber` is the other way round."""
    if penalty == "huber":
        return huber_loss(error, torch.zeros_like(error), reduction="none", delta=delta)
    size = error.abs()
    return torch.where(size <= delta, delta * size, (size.square() + delta**2) / 2)


def _neighbours(values: Tensor) -> tuple[Tensor, Tensor]:
    """Both ends of the horizontal, vertical and two diagonal steps in each 2x2 block (a b over c d)."""
    a, b, c, d = values[..., :-1, :-1], values[..., :-1, 1:], values[..., 1:, :-1], values[..., 1:, 1:]
    return torch.cat([d, d, b, d], dim=1), torch.cat([c, b, c, a], dim=1)


def gradient_loss(prediction: Tensor, target: Tensor, valid: Tensor, penalty: str, delta: float) -> Tensor:
    """The mean penalty on the error of each step between two valid neighbours, in four directions."""
    error = torch.sub(*_neighbours(prediction.float() - target))
    return masked_mean(penalise(error, penalty, delta), torch.logical_and(*_neighbours(valid)))


def alignment_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """KL(teacher || student) between softmaxes over the channels of BxCxhxw features, averaged over tokens."""
    student, teacher = log_softmax(student.float(), dim=1), log_softmax(teacher.float(), dim=1)
    return kl_div(student, teacher, reduction="none", log_target=True).sum(dim=1).mean()
