"""Encodes a counterexample to induction: a waveform that starts in a state that may be unreachable."""

from dataclasses import replace

import numpy as np

from portfolio.kinds.base import EncodedAnswer
from portfolio.kinds.design_model import DesignModel
from portfolio.kinds.waves import encode_waveform, simulate_signals
from portfolio.kinds.word_waves import replay_words
from portfolio.problems import Trace
from portfolio.problems.circuit import UNINITIALISED


def encode_induction_trace(model: DesignModel, path: Trace) -> EncodedAnswer:
    """`path` is a trace of the whole design, apart from its first state."""
    if blasted := model.blasted:
        states = [
            state._replace(known=0) if state.node in blasted.latches else state
            for state in blasted.system.states
        ]
        frames = replay_words(blasted.system._replace(states=states), blasted.lift_trace(path), None)
    else:
        circuit = replace(
            model.design.circuit, resets=np.full_like(model.design.circuit.resets, UNINITIALISED)
        )
        frames = encode_waveform(
            simulate_signals(replace(model.design, circuit=circuit), path), len(path.inputs)
        )
    fields = {"status": "unknown", "checked": False, "induction_depth": len(path.inputs) - 1}
    return EncodedAnswer({**fields, "frames": [*frames]}, [*frames.values()])
