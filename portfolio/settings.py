"""Reads YAML settings into validated models. Unknown and duplicate keys are rejected."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from portfolio_protocol.messages import format_validation_error
from portfolio_protocol.sizes import parse_size

Size = Annotated[
    int,
    BeforeValidator(lambda value: parse_size(value) if isinstance(value, str) else value),
    Field(gt=0, strict=True),
]


class ConfigError(Exception):
    """Invalid settings. The message identifies the setting to correct."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


Model = TypeVar("Model", bound=Section)


def load_settings(model: type[Model], path: str | None, overrides: dict[str, Any]) -> Model:
    try:
        return model.model_validate((_read_yaml(path) if path else {}) | overrides)
    except ValidationError as error:
        raise ConfigError(f"{path or 'options'}: {format_validation_error(error)}") from None


def _read_yaml(path: str) -> dict[str, Any]:
    # Imported lazily, to reduce the start-up time of a command with no settings file.
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            seen_keys = set()
            for key, _ in node.value:
                if str(key.value) in seen_keys:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is set twice", problem_mark=key.start_mark
                    )
                seen_keys.add(str(key.value))
            return super().construct_mapping(node, deep)

    try:
        with open(path, "rb") as file:
            settings = yaml.load(file, Loader)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict | None):
        raise ConfigError(
            f"{path}: expected settings of the form 'name: value', got {type(settings).__name__}"
        )
    return settings or {}
