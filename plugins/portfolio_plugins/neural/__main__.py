"""Train the network on SR(n). Uses a GPU if available."""

import argparse
from collections import deque
from importlib.util import find_spec
from statistics import mean

from portfolio_plugins.neural.examples import MIN_VARIABLES, generate_dataset
from portfolio_plugins.neural.model import Model

_CHECKPOINT_STEPS = 200
_OPTION_MINIMUMS = {"steps": 1, "formulas": 1, "variables": MIN_VARIABLES, "width": 2, "seed": 0}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m portfolio_plugins.neural",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("output", help="the .npz file, also written at each checkpoint")
    parser.add_argument("--steps", type=int, default=12_000, help="number of optimiser steps")
    parser.add_argument("--formulas", type=int, default=10_000, help="number of training formulas")
    parser.add_argument("--variables", type=int, default=55, help="maximum variable count of a formula")
    parser.add_argument("--width", type=int, default=32, help="embedding width")
    parser.add_argument("--sums", action="store_true", help="sum messages without attention")
    parser.add_argument("--seed", type=int, default=0, help="seed for formulas and initial weights")
    args = parser.parse_args(arguments)
    for name, minimum in _OPTION_MINIMUMS.items():
        if getattr(args, name) < minimum:
            parser.error(f"--{name} must be at least {minimum}, got {getattr(args, name)}")
    if not find_spec("torch"):
        parser.error("training requires PyTorch: in the source directory, run pip install '.[train]'")

    from portfolio_plugins.neural.training import train_network

    dataset = generate_dataset(args.formulas, args.variables, args.seed)
    losses: deque[float] = deque(maxlen=_CHECKPOINT_STEPS)
    for step, (loss, weights) in enumerate(
        train_network(dataset, args.steps, args.width, not args.sums, args.seed), 1
    ):
        losses.append(loss)
        if step % _CHECKPOINT_STEPS == 0 or step in (1, args.steps):
            try:
                Model(weights).save_weights(args.output)
            except OSError as error:
                parser.error(f"cannot write {args.output}: {error.strerror}")
            print(f"step {step}: loss {mean(losses):.3f}", flush=True)


if __name__ == "__main__":
    main()
