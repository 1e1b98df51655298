"""The training step of the reference model, from the `train` section of a resolved config."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from posweep.reference.encodings import Options
from posweep.reference.model import Transformer


def learning_rate(train: Options, step: int, steps: int) -> float:
    """For step 1 to `steps`."""
    peak: float = train["lr"]
    floor: float = train["final_lr_ratio"]
    warmup: float = train["warmup"]
    if warmup < 1:
        warmup = round(warmup * steps)  # a half goes to the even side
    if step <= warmup:
        return peak * step / warmup
    progress = (step - warmup) / (steps - warmup)
    remaining = {
        "constant": 1.0,
        "linear": 1 - progress,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
    }
    return peak * (floor + (1 - floor) * remaining[train["decay"]])


def parameter_groups(model: nn.Module, weight_decay: float) -> list[Options]:
    """Matrices and token vectors decay, except an encoding's."""
    decayed: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in model.named_parameters():
        decays = parameter.dim() == 2 and not name.startswith("encoding.")
        (decayed if decays or name == "embedding.mask" else others).append(parameter)
    return [
        {"params": decayed, "weight_decay": weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]


class Nesterov(torch.optim.Optimizer):
    """As Baevski and Auli trained. PyTorch's own is the same only while the rate is constant."""

    def __init__(self, groups: list[Options], lr: float, momentum: float) -> None:
        super().__init__(groups, {"lr": lr, "previous_lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            lr, mu = group["lr"], group["momentum"]
            change, group["previous_lr"] = lr / group["previous_lr"], lr
            for weight in group["params"]:
                velocity = self.state[weight].get("velocity", 0.0)
                weight *= 1 - lr * group["weight_decay"]
                weight += mu**2 * change * velocity - (1 + mu) * lr * weight.grad
                self.state[weight]["velocity"] = mu * change * velocity - lr * weight.grad


class Trainer:
    def __init__(self, model: Transformer, train: Options, steps: int) -> None:
        self.train, self.steps, self.done = train, steps, 0
        self.parameters = list(model.parameters())
        self.constrain = model.encoding.constrain
        self.loss: Callable[[Tensor, Tensor], Tensor] = model.loss
        groups = parameter_groups(model, train["weight_decay"])
        self.optimizer: torch.optim.Optimizer
        if train["optimizer"] == "nesterov":
            self.optimizer = Nesterov(groups, train["lr"], train["momentum"])
        elif train["optimizer"] == "adamw":
            betas = train["beta1"], train["beta2"]
            self.optimizer = torch.optim.AdamW(groups, betas=betas, eps=train["eps"], fused=True)
        else:
            raise ValueError(f"the reference has no optimizer {train['optimizer']}")

    def step(self, inputs: Tensor, targets: Tensor) -> float:
        """Updates the weights, and returns the loss that they had before."""
        self.done += 1
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.train, self.done, self.steps)
        self.optimizer.zero_grad()
        loss = self.loss(inputs, targets)
        torch.autograd.backward(loss)
        if self.train["clip"] > 0:
            nn.utils.clip_grad_norm_(self.parameters, self.train["clip"], foreach=True)
        self.optimizer.step()
        with torch.no_grad():
            self.constrain()
        return loss.item()
