"""Statistics by person, or by any other grouping."""

from torch import Tensor


def group_means(values: Tensor, group: Tensor) -> Tensor:
    """(G, D): the mean of `values` (N, D) within each of the groups that `group` (N,) numbers from 0."""
    counts = group.bincount()
    return values.new_zeros(len(counts), values.shape[1]).index_add_(0, group, values) / counts[:, None].clamp_min(1)
