"""Asynchronous copies of CUDA tensors to pinned host memory. This module needs only PyTorch."""

import sys
from dataclasses import dataclass
from typing import Any


def is_cuda_tensor(data: Any) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor) and data.is_cuda


@dataclass(frozen=True, eq=False)
class HostCopy:
    """A copy that is queued on the tensor's current stream, so later kernels may overwrite the tensor."""

    host_tensor: Any
    event: Any

    @classmethod
    def from_tensor(cls, tensor: Any) -> "HostCopy":
        torch = sys.modules["torch"]
        # PyTorch caches pinned blocks, so only the first batches allocate.
        host_tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        host_tensor.copy_(tensor.detach(), non_blocking=True)
        event = torch.cuda.Event(blocking=True)
        event.record(torch.cuda.current_stream(tensor.device))
        return cls(host_tensor, event)

    def wait_for_tensor(self) -> Any:
        self.event.synchronize()
        return self.host_tensor
