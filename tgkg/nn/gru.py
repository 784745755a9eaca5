"""The GRU's formula, spelled out. torch's fused kernel can neither be compiled nor keep a float32 state."""

from torch import Tensor


def gru_gates(from_input: Tensor, from_state: Tensor) -> tuple[Tensor, Tensor]:
    """The candidate state, and the share of the old state to keep beside it: each ``[rows, dim]``.

    Args:
        from_input: ``[rows, 3 * dim]``: the input's terms, ordered as in :class:`torch.nn.GRUCell`.
        from_state: The same for the old state.
    """
    input_reset, input_keep, input_new = from_input.chunk(3, 1)
    state_reset, state_keep, state_new = from_state.chunk(3, 1)
    reset = (input_reset + state_reset).sigmoid_()
    keep = (input_keep + state_keep).sigmoid_()
    return input_new.addcmul(reset, state_new).tanh_(), keep
