"""Print the trees of a restart model."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from portfolio_plugins.prediction.model import BUNDLED_MODEL_DIRECTORY, load_model


def main(arguments: Sequence[str] | None = None) -> None:
    bundled_paths = {path.stem: path for path in BUNDLED_MODEL_DIRECTORY.glob("*.npz")}
    parser = argparse.ArgumentParser(prog="python -m portfolio_plugins.prediction.show", description=__doc__)
    parser.add_argument("model", help=f"a path or a bundled model: {', '.join(sorted(bundled_paths))}")
    model_name = parser.parse_args(arguments).model
    try:
        print(*load_model(bundled_paths.get(model_name, Path(model_name))).format_lines(), sep="\n")
    except ValueError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
