"""A pass's certificate as two frames, and the combination of several into one witness circuit."""

import io
from collections.abc import Sequence

import numpy as np

from portfolio.formats.aiger import encode_design, read_aiger
from portfolio.formats.errors import Limits
from portfolio.problems import Design
from portfolio.transforms.witness_circuit import Invariant, build_witness_circuit, select_bad_states


def encode_certificate_frames(
    model: Design, bad_indices: Sequence[int], invariant: Invariant
) -> dict[str, bytes]:
    """`invariant` excludes the bad states `bad_indices` of `model`."""
    np.savez_compressed(arrays := io.BytesIO(), bad_indices=bad_indices, **invariant._asdict())
    return {"model": encode_design(model), "invariant": arrays.getvalue()}


def combine_certificates(model_frame: bytes, invariant_frames: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Return two AIGER files: the model with only the proved bad states, and its witness circuit."""
    bad_indices, invariants = set[int](), []
    for frame in dict.fromkeys(invariant_frames):
        arrays = np.load(io.BytesIO(frame))
        bad_indices.update(arrays["bad_indices"].tolist())
        invariants.append(
            Invariant(
                arrays["leaves"], arrays["gates"], arrays["claims"], int(arrays["k"]), int(arrays["start"])
            )
        )
    model = select_bad_states(read_aiger(io.BytesIO(model_frame), Limits()), sorted(bad_indices))
    return encode_design(model), encode_design(build_witness_circuit(model, invariants))
