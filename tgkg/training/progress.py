"""Shows training on standard error, and optionally in TensorBoard."""

import random
from collections.abc import Iterator, Sequence

from tgkg.data.history import Batch
from tgkg.errors import InputError, printable
from tgkg.training.trainer import Epoch


class Progress:
    """A bar for the running epoch on a terminal, and one line for each finished epoch."""

    def __init__(self, epochs: int, visible: bool) -> None:
        state = random.getstate()  # importing rich draws from the host's generator
        from rich.console import Console

        random.setstate(state)
        self.epochs = epochs
        self.console = Console(stderr=True, quiet=not visible, highlight=False)

    def say(self, text: str) -> None:
        """Prints lines as they are."""
        for line in text.split("\n"):
            self.console.print(printable(line), markup=False, emoji=False, soft_wrap=True)

    def start(self, model: str, device: str, precision: str, tuned: bool) -> None:
        """Says what is trained, where and how."""
        path = "tuned" if tuned else "plain"
        self.say(f"Training {model} on {device} in {precision}, on the {path} path.")

    def track(self, batches: Sequence[Batch]) -> Iterator[Batch]:
        """The batches, under a bar."""
        from rich.progress import track

        if self.console.quiet or not self.console.is_terminal:
            return iter(batches)
        return iter(track(batches, "training", console=self.console, transient=True))

    def __call__(self, entry: Epoch) -> None:
        valid = f"  valid MRR {entry['valid_mrr']:.4f}" if "valid_mrr" in entry else ""
        line = f"epoch {entry['epoch']}/{self.epochs}  loss {entry['loss']:.4f}  {entry['seconds']:.2f} s"
        thinned = f"  on {entry['share']:.1%} of its batches" if "share" in entry else ""
        self.console.print(line + valid + thinned)


class TensorBoardLog:
    """Writes each epoch's figures to a folder for TensorBoard."""

    def __init__(self, folder: str) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise InputError("--tensorboard needs the package tensorboard: pip install tensorboard") from None
        self.writer = SummaryWriter(folder)

    def __call__(self, entry: Epoch) -> None:
        for name, value in entry.items():
            if name != "epoch":
                self.writer.add_scalar(name, value, entry["epoch"])
        self.writer.flush()
