"""What weights need beside them to be used. It travels inside every checkpoint, as JSON."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any, Self, TypeVar

from ..models import ModelConfig, Network
from ..scenes.inputs import InputConfig
from ..utils.errors import InputError

Record = TypeVar("Record", bound=Any)


@dataclass(frozen=True, kw_only=True)
class Card:
    model: ModelConfig
    inputs: InputConfig
    classes: tuple[str, ...]
    mean_sizes: tuple[tuple[float, ...], ...]  # in metres
    oriented: bool
    scale: float = 1.0  # how many times larger than furniture the objects are
    dataset: str
    label_version: str | None = None
    recipe: str
    conf_thresh: float = 0.5  # the score above which a detection is shown

    def build(self) -> Network:
        return Network(
            self.model,
            input_features=self.inputs.features,
            mean_sizes=[[side / self.scale for side in size] for size in self.mean_sizes],
            oriented=self.oriented,
        )

    @property
    def name(self) -> str:
        """Such as `votenet + arm3d (semantic relations)`."""
        model = self.model
        parts: list[str] = [model.model]
        if model.relation != "none":
            parts.append(f"{model.relation} ({model.relation_kinds} relations)")
        if model.attention != "none":
            parts.append(f"{model.attention} attention")
        return " + ".join(parts)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            values = _frozen(json.loads(text))
            values["model"] = _filled(ModelConfig, values["model"])
            values["inputs"] = _filled(InputConfig, values["inputs"])
            return _filled(cls, values)
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"Its card is malformed ({error}). Copy it again.") from None


def _filled(kind: type[Record], values: dict[str, Any]) -> Record:
    # An unknown field may change what the weights mean, so it cannot be passed over.
    if unknown := sorted(set(values) - {field.name for field in fields(kind)}):
        raise InputError(
            f"Its card has fields that this votelab does not know ({', '.join(unknown)}). "
            "Upgrade votelab."
        )
    return kind(**values)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(member) for key, member in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
