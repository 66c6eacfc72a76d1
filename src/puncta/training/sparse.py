"""The engine's sparse layers in torch, with gradients.

On a processor they run the engine's own kernels, which skip empty taps. Elsewhere they are a plain
gather and a matrix product.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from puncta.jit import kernel
from puncta.nn.lanes import LANES
from puncta.nn.matrix import multiply
from puncta.nn.sparse import (
    BLOCK,
    OWN_ROW,
    VARIANCE_FLOOR,
    Part,
    Scratch,
    add_products,
    convolve,
    gather_rows,
    list_pairs,
    new_scratch,
)


@kernel
def pass_back(
    seen: tuple[np.ndarray, np.ndarray, bool],
    turned: np.ndarray,
    errors: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray],
    scratch: Scratch,
) -> None:
    """Add up the gradients of the matrix and, unless they have no rows, of the inputs."""
    (inputs, table, rectified), (of_inputs, of_matrix) = seen, gradients
    width, vectors = inputs.shape[1], errors.shape[1] // LANES
    for start in range(0, len(errors), BLOCK):
        for tap in range(table.shape[1]):
            pairs = list_pairs(table, tap, start, min(start + BLOCK, len(errors)), scratch)
            gather_rows(errors, scratch.targets, pairs, False, scratch.gathered)
            gather_rows(inputs, scratch.sources, pairs, rectified, scratch.products)
            for vector in range(vectors):
                result = of_matrix, tap * width * vectors + vector, vectors
                causes, effects = (
                    (scratch.products, 0, 1, width),
                    (scratch.gathered, vector, vectors),
                )
                multiply(result, causes, effects, (width, pairs), True)
            if len(of_inputs):
                back = of_inputs, scratch.sources, scratch.products
                add_products(scratch.gathered, turned, tap, (pairs, errors.shape[1]), back)


class EngineConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, matrix: Tensor, table: np.ndarray, rectified: bool, work: Any
    ) -> Tensor:
        context.save_for_backward(inputs, matrix)
        context.rest = table, rectified, work
        outputs = torch.empty(len(table) or len(inputs), matrix.shape[1])
        options = 0, len(outputs), rectified, False
        convolve(
            inputs.numpy(force=True),
            table,
            matrix.numpy(force=True),
            outputs.numpy(),
            options,
            work,
        )
        return outputs

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (inputs, matrix), (table, rectified, work) = context.saved_tensors, context.rest
        wanted, errors = context.needs_input_grad[0], errors.contiguous()
        of_inputs = torch.zeros(len(inputs) * wanted, inputs.shape[1])
        of_matrix = torch.zeros_like(matrix)
        turned = matrix[:-1].view(table.shape[1], inputs.shape[1], -1).mT.contiguous()
        seen, gradients = (inputs.numpy(), table, rectified), (of_inputs.numpy(), of_matrix.numpy())
        pass_back(seen, turned.numpy(), errors.numpy(), gradients, work)
        of_matrix[-1] = errors.sum(0)
        if rectified and wanted:
            of_inputs = torch.ops.aten.threshold_backward(of_inputs, inputs, 0)
        return of_inputs if wanted else None, of_matrix, None, None, None


def plain_convolution(inputs: Tensor, matrix: Tensor, table: np.ndarray, rectified: bool) -> Tensor:
    inputs = inputs.relu() if rectified else inputs
    if len(table):
        rows = torch.from_numpy(table.astype(np.int64)).to(inputs.device)
        inputs = torch.nn.functional.pad(inputs, (0, 0, 1, 0))[rows].flatten(1)
    return torch.addmm(matrix[-1], inputs, matrix[:-1])


class TorchLayers(torch.nn.Module):
    """`nn.sparse.Layers` with matrices to train."""

    def __init__(self, matrices: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.matrices = torch.nn.ParameterDict(
            [(name, torch.tensor(matrix).float()) for name, matrix in matrices.items()]
        )
        self.scratch = new_scratch()

    def tensor(self, array: Tensor | np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=next(self.parameters()).device)

    def forward(
        self,
        name: str,
        inputs: Tensor | np.ndarray,
        table: np.ndarray = OWN_ROW,
        *,
        rectified: bool = False,
        onto: Tensor | None = None,
    ) -> Tensor:
        matrix = self.matrices[name]
        operands = (
            torch.as_tensor(inputs, device=matrix.device).contiguous(),
            matrix,
            table,
            rectified,
        )
        if matrix.is_cpu:
            outputs = EngineConvolution.apply(*operands, self.scratch)
        else:
            outputs = plain_convolution(*operands)
        return outputs if onto is None else outputs.add_(onto)

    def normalised(self, inputs: Tensor, affine: Tensor) -> Tensor:
        scale, shift = affine.view(2, -1)
        return torch.nn.functional.layer_norm(inputs, scale.shape, 1 + scale, shift, VARIANCE_FLOOR)

    def by_rows(self, part: Part, rows: int) -> Tensor:
        return part(self, slice(None))

    def pooled(self, inputs: Tensor, rows: int) -> Tensor:
        return inputs.view(-1, rows, inputs.shape[1]).amax(1)
