"""The model of the dynamic restart policy, and its serialisation as plain arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from portfolio_plugins.prediction.summaries import get_summary_names
from portfolio_plugins.prediction.tree import Tree

BUNDLED_MODEL_DIRECTORY = Path(__file__).with_name("models")
MAX_RUN_STEPS = 1 << 20
"""The maximum steps of one run. All its observations are held in memory."""


class Checkpoint(NamedTuple):
    steps: int
    tree: Tree
    """Trained on the runs longer than `steps`, so it is conditioned on the elapsed steps."""

    threshold: float
    """A run continues if P(long) is at most this threshold."""


class Model(NamedTuple):
    feature_names: tuple[str, ...]
    checkpoints: list[Checkpoint]
    max_steps: int
    """The cutoff for a run that passes every checkpoint."""

    cost: float
    """The policy's mean steps per answer in training, summed over restarts."""

    def format_lines(self) -> Iterator[str]:
        for checkpoint_step, tree, threshold in self.checkpoints:
            yield f"After step {checkpoint_step}, restart if P(long) > {threshold:.3f}"
            yield from (f"  {line}" for line in tree.format_lines(get_summary_names(self.feature_names)))
        yield f"After step {self.max_steps}, restart. An answer took {self.cost:.1f} steps in training."

    def save_to_file(self, path: Path) -> None:
        checkpoint_steps, trees, thresholds = zip(*self.checkpoints, strict=True)
        with path.open("wb") as file:
            np.savez_compressed(
                file,
                allow_pickle=False,
                observed=self.feature_names,
                steps=[*checkpoint_steps, self.max_steps],
                limits=thresholds,
                cost=self.cost,
                sizes=[len(tree.features) for tree in trees],
                **{name: np.concatenate([getattr(tree, name) for tree in trees]) for name in Tree._fields},
            )


def load_model(path: Path) -> Model:
    """Raise `ValueError` if the file at `path` is missing or invalid."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            feature_names = tuple(map(str, arrays["observed"]))
            *checkpoint_steps, max_steps = map(int, arrays["steps"])
            split_indices, dtypes = arrays["sizes"].cumsum()[:-1], {"thresholds": np.float64}
            columns = (
                np.split(arrays[name].astype(dtypes.get(name, np.int64)), split_indices)
                for name in Tree._fields
            )
            trees = [Tree(*fields) for fields in zip(*columns, strict=True)]
            checkpoints = [
                Checkpoint(*fields)
                for fields in zip(checkpoint_steps, trees, map(float, arrays["limits"]), strict=True)
            ]
            model = Model(feature_names, checkpoints, max_steps, float(arrays["cost"]))
        trees_valid = all(tree.is_valid(len(get_summary_names(feature_names))) for tree in trees)
    except Exception as error:  # A corrupt archive can raise many exception types.
        raise ValueError(f"{path} is not a restart model: {error}") from error
    steps_increasing = (np.diff([0, *checkpoint_steps, max_steps]) > 0).all()
    if not (trees_valid and steps_increasing and max_steps <= MAX_RUN_STEPS and 0 <= model.cost < np.inf):
        raise ValueError(
            f"{path} is a corrupt restart model: trees_valid={trees_valid}, "
            f"steps_increasing={steps_increasing}, max_steps={max_steps} (limit {MAX_RUN_STEPS}), "
            f"cost={model.cost} (expected finite and >= 0)"
        )
    return model
