"""The training step of the reference model, from the `train` section of a resolved config."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from posweep.reference.encodings import Options
from posweep.reference.model import Attention, FeedForward, Transformer


def learning_rate(train: Options, step: int, steps: int) -> float:
    """For step 1 to `steps`."""
    peak: float = train["lr"]
    floor: float = train["final_lr_ratio"]
    warmup: float = train["warmup"]
    if warmup < 1:
        warmup = round(warmup * steps)  # a half goes to the even side
    if step <= warmup:
        return peak * step / warmup
    if train["decay"] == "wsd":
        warmup = max(warmup, steps - max(1, round(train["decay_share"] * steps)))
    progress = max(0, step - warmup) / (steps - warmup)
    remaining = {
        "constant": 1.0,
        "linear": 1 - progress,
        "wsd": 1 - progress,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
    }
    return peak * (floor + (1 - floor) * remaining[train["decay"]])


def parameter_groups(
    model: nn.Module, weight_decay: float, skip: Sequence[Tensor] = ()
) -> list[Options]:
    """Matrices and token vectors decay, except an encoding's."""
    decayed: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in model.named_parameters():
        decays = parameter.dim() == 2 and not name.startswith("encoding.") and "canon." not in name
        if not any(parameter is skipped for skipped in skip):
            (decayed if decays or name == "embedding.mask" else others).append(parameter)
    return [
        {"params": decayed, "weight_decay": weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon with `match_rms_adamw`, but in the weights' own precision.

    Each group has one weight, and the `rows` of the matrices that it stacks.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (weight,), lr, mu = group["params"], group["lr"], group["momentum"]
            mean = mu * self.state[weight].get("mean", 0.0) + (1 - mu) * weight.grad
            self.state[weight]["mean"] = mean
            directions = (mu * mean + (1 - mu) * weight.grad).split(group["rows"])
            weight *= 1 - lr * group["weight_decay"]
            for matrix, direction in zip(weight.split(group["rows"]), directions, strict=True):
                x = direction / direction.norm().clamp(min=1e-7)
                for _ in range(5):
                    gram = x @ x.T
                    x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
                matrix -= lr * 0.2 * math.sqrt(max(x.shape)) * x


def block_matrices(model: nn.Module) -> list[Options]:
    stacks: list[tuple[nn.Linear, list[int]]] = []
    for part in model.modules():
        if isinstance(part, Attention):
            stacks += [(part.qkv, part.widths), (part.out, [part.out.out_features])]
        elif isinstance(part, FeedForward):
            halves = [part.down.in_features] * (2 if part.gated else 1)
            stacks += [(part.up, halves), (part.down, [part.down.out_features])]
    return [{"params": [linear.weight], "rows": rows} for linear, rows in stacks]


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


def scales_rates(encoding: Options) -> bool:
    inner = [*encoding.get("parts", []), *filter(None, [encoding.get("bias")])]
    return encoding.get("lr_scale", 1) != 1 or any(
        scales_rates(one) for one in inner if isinstance(one, dict)
    )


class Trainer:
    def __init__(self, model: Transformer, train: Options, steps: int) -> None:
        if train.get("parametrization") == "mup" or scales_rates(model.settings["encoding"]):
            raise NotImplementedError("this trainer has one rate for all parameters")
        self.train, self.steps, self.done = train, steps, 0
        self.parameters = list(model.parameters())
        self.constrain = model.encoding.constrain
        self.loss: Callable[[Tensor, Tensor], Tensor] = model.loss
        matrices = block_matrices(model) if train["optimizer"] == "muon" else []
        groups = parameter_groups(model, train["weight_decay"], [m["params"][0] for m in matrices])
        self.optimizers: list[torch.optim.Optimizer]
        if train["optimizer"] == "nesterov":
            self.optimizers = [Nesterov(groups, train["lr"], train["momentum"])]
        else:
            betas = train["beta1"], train["beta2"]
            self.optimizers = [torch.optim.AdamW(groups, betas=betas, eps=train["eps"], fused=True)]
        if matrices:
            common = {"momentum": train["muon_momentum"], "weight_decay": train["weight_decay"]}
            self.optimizers.append(Muon(matrices, common))

    def step(self, inputs: Tensor, targets: Tensor) -> float:
        """Updates the weights, and returns the loss that they had before."""
        self.done += 1
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(self.train, self.done, self.steps)
            optimizer.zero_grad()
        loss = self.loss(inputs, targets)
        torch.autograd.backward(loss)
        if self.train["clip"] > 0:
            nn.utils.clip_grad_norm_(self.parameters, self.train["clip"], foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
        with torch.no_grad():
            self.constrain()
        return loss.item()
