"""ignis's products as PyTorch operators, for inference."""

import torch

from ._native import Array, Weights, matmul, register, release

__all__ = ["Array", "Linear", "Weights", "linear", "matmul", "release", "swap"]

_library = torch.library.Library("ignis", "DEF")
_library.define("linear(Tensor x, Tensor weight, bool frozen) -> Tensor")
_library.define("linear_packed(Tensor x, int weights, int n) -> Tensor")
register()
_dense = torch.ops.ignis.linear.default
_packed = torch.ops.ignis.linear_packed.default


@torch.library.register_fake("ignis::linear")
def _trace_dense(x: torch.Tensor, weight: torch.Tensor, frozen: bool) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


@torch.library.register_fake("ignis::linear_packed")
def _trace_packed(x: torch.Tensor, weights: int, n: int) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], n))


def linear(
    x: torch.Tensor, weight: torch.Tensor | Weights, frozen: bool = False
) -> torch.Tensor:
    """x @ weight.T, in bfloat16 or float16. To compile packed weights, use Linear.

    With `frozen`, you promise that all writes to the weight have finished, and that it
    stays as it is while the product or a replay of it may run. It is then read early.
    """
    if isinstance(weight, torch.Tensor):
        return _dense(x.contiguous(), weight, frozen)
    return _packed(x.contiguous(), weight.number, weight.rows)


class Linear(torch.nn.Module):
    """Stands in for a torch.nn.Linear whose weight no longer changes."""

    def __init__(self, original: torch.nn.Linear, quantize: str | None = None) -> None:
        super().__init__()
        self.bias, self.out_features = original.bias, original.out_features
        weight = original.weight.detach().contiguous()
        if quantize is None:
            torch.cuda.synchronize(weight.device)
            self.weight, self.number = torch.nn.Parameter(weight, False), None
        else:
            self.packed = Weights(weight, quantize)
            self.number = self.packed.number

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.number is None:
            y = _dense(x.contiguous(), self.weight, True)
        else:
            y = _packed(x.contiguous(), self.number, self.out_features)
        return y if self.bias is None else y + self.bias


def swap(model: torch.nn.Module, quantize: str | None = None) -> None:
    """Replaces every torch.nn.Linear inside the model."""
    for name, child in list(model.named_children()):
        if type(child) is torch.nn.Linear:
            setattr(model, name, Linear(child, quantize))
        else:
            swap(child, quantize)
