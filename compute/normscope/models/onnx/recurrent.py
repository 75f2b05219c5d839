"""The formulas of ONNX's LSTM, GRU and RNN."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto

from normscope.models.onnx.graph import attributes
from normscope.models.onnx.stepwise import stepwise

_UNUSUAL_CELLS = {"clip", "activation_alpha", "activation_beta"}
_USUAL_ACTIVATIONS = {
    "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"],
    "GRU": [b"Sigmoid", b"Tanh"],
    "RNN": [b"Tanh"],
}
_PEEPHOLES = 7


def recurrent_formula(node: NodeProto) -> Callable[..., tuple[Any, ...]] | None:
    """Return the function from a node's operands to its outputs, if it is a usual recurrent one."""
    if node.op_type in _CELLS and _is_usual(node, given := attributes(node)):
        return partial(_recurrent, _CELLS[node.op_type], given)
    return None


def _is_usual(node: NodeProto, given: dict[str, Any]) -> bool:
    usual = _USUAL_ACTIVATIONS[node.op_type]
    has_others = given.get("activations", usual) not in (usual, usual * 2)
    has_peepholes = any(node.input[_PEEPHOLES:])
    return not (
        has_others or has_peepholes or given.get("input_forget") or given.keys() & _UNUSUAL_CELLS
    )


def _sigmoid(x: Any) -> Any:
    """Return the sigmoid as one step. Its exponential overflows only without harm."""
    return stepwise(x.hooks.after(1 / (1 + np.exp(-np.asarray(x)))), x.hooks)


def _lstm_cell(_: Any, from_x: Any, weights: Any, bias: Any, h: Any, c: Any) -> tuple[Any, Any]:
    enter, leave, forget, new = np.split(from_x + (h @ weights.T + bias), 4, axis=-1)
    c = _sigmoid(forget) * c + _sigmoid(enter) * np.tanh(new)
    return _sigmoid(leave) * np.tanh(c), c


def _gru_cell(given: Any, from_x: Any, weights: Any, bias: Any, h: Any, c: Any) -> tuple[Any, Any]:
    keep_x, reset_x, new_x = np.split(from_x, 3, axis=-1)
    keep_h, reset_h, new_h = np.split(h @ weights.T + bias, 3, axis=-1)
    keep = _sigmoid(keep_x + keep_h)
    reset = _sigmoid(reset_x + reset_h)
    if given.get("linear_before_reset"):
        new_h = reset * new_h
    else:
        new_h = (reset * h) @ np.split(weights, 3)[2].T + np.split(bias, 3)[2]
    return (1 - keep) * np.tanh(new_x + new_h) + keep * h, c


def _rnn_cell(_: Any, from_x: Any, weights: Any, bias: Any, h: Any, c: Any) -> tuple[Any, Any]:
    return np.tanh(from_x + (h @ weights.T + bias)), c


_CELLS = {"LSTM": _lstm_cell, "GRU": _gru_cell, "RNN": _rnn_cell}


def _recurrent(
    cell: Any,
    given: dict[str, Any],
    x: Any,
    of_x: Any,
    of_h: Any,
    biases: Any = None,
    lengths: Any = None,
    first_h: Any = None,
    first_c: Any = None,
    _peepholes: None = None,
) -> tuple[Any, ...]:
    """Return all states of a recurrent node, and its last state and cell, for each direction."""
    is_batch_first = bool(given.get("layout"))
    x = x.swapaxes(0, 1) if is_batch_first else x
    steps, batch = x.shape[:2]
    directions, gates, width = of_h.shape
    states = np.zeros((steps, directions, batch, width), x.dtype)
    h, c = np.zeros((2, directions, batch, width), x.dtype)
    for state, first in (h, first_h), (c, first_c):
        if first is not None:
            state[:] = first.swapaxes(0, 1) if is_batch_first else first
    biases = np.zeros((directions, 2 * gates), x.dtype) if biases is None else biases
    lengths = np.full(batch, steps) if lengths is None else lengths
    for side in range(directions):
        bias_x, bias_h = np.split(biases[side], 2)
        from_x = x @ of_x[side].T + bias_x
        is_reversed = side == 1 or given.get("direction") == b"reverse"
        for time in reversed(range(steps)) if is_reversed else range(steps):
            before = stepwise(h[side], x.hooks), stepwise(c[side], x.hooks)
            new_h, new_c = cell(given, from_x[time], of_h[side], bias_h, *before)
            goes_on = time < lengths
            states[time, side, goes_on] = new_h[goes_on]
            h[side, goes_on] = new_h[goes_on]
            c[side, goes_on] = new_c[goes_on]
    if is_batch_first:
        return states.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)
    return states, h, c
