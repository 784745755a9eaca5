"""A training step as a CUDA graph, which launches all its kernels in one call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from tgkg.data.history import Batch


class Replay:
    """Captures a step of fixed shapes once, and repeats it on other batches."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.graph: torch.cuda.CUDAGraph | None = None
        self._stream = torch.cuda.Stream(device)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Runs a plain step on the stream that will be captured, which gives that its workspaces."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        self._stream.synchronize()

    def capture(self, update: Callable[[Batch], Tensor], batch: Batch) -> None:
        """Records ``update`` without running it. After a failure, the GPU still takes plain steps."""
        self._inputs = torch.stack(batch)
        graph = torch.cuda.CUDAGraph()
        try:
            # If the capture breaks, torch leaves its stream current, but for the outer context.
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, stream=self._stream):
                self._loss = update(Batch(*self._inputs))
        except Exception:
            # It also leaves the generator waiting for the capture's end. A copy of its state does not wait.
            generator = torch.cuda.default_generators[self.device.index or 0]
            generator.graphsafe_set_state(generator.clone_state())
            raise
        self.graph = graph

    def __call__(self, batch: Batch) -> Tensor:
        """Takes the captured step on ``batch``, and returns its loss."""
        assert self.graph is not None
        torch.stack(batch, out=self._inputs)
        self.graph.replay()
        return self._loss
