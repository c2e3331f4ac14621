"""What weights need beside them to be used. It travels inside every checkpoint, as JSON."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from ...models import DETECTOR, DetectionModel, Task
from ...scenes.inputs import InputConfig
from ...utils.errors import InputError
from ...utils.parts import Part
from ...utils.settings import flags_of, parts_of, updated


@dataclass(frozen=True, kw_only=True)
class Card:
    model: dict[str, Any]  # every flag of the detector; reading them imports nothing
    inputs: InputConfig
    classes: tuple[str, ...]
    other_classes: tuple[str, ...] = ()  # that the network knows of, and does not report
    mean_sizes: tuple[tuple[float, ...], ...]  # of both, in metres
    oriented: bool
    scale: float = 1.0  # how many times larger than furniture the objects are
    quarter_turns: bool = True  # whether it can take a scene turned by 90°
    dataset: str
    label_version: str | None = None
    recipe: str
    conf_thresh: float = 0.5  # the score above which a detection is shown

    @property
    def task(self) -> Task:
        return Task(
            channels=self.inputs.channels,
            classes=self.classes,
            other_classes=self.other_classes,
            mean_sizes=tuple(tuple(side / self.scale for side in size) for size in self.mean_sizes),
            oriented=self.oriented,
        )

    def for_any_scan(self) -> Self:
        """For use outside the data set that the weights were trained on."""
        return replace(self, inputs=self.inputs.for_any_scan())

    def detector(self, imports: Collection[str] = ()) -> Part[DetectionModel]:
        """Its class and settings. Only modules named in `imports` may be imported for them."""
        detector = updated(DETECTOR, self.model, imports)
        outside = [part.name for part in parts_of(detector) if ":" in part.name]
        if outside and (lost := sorted(self.model.keys() - flags_of(detector))):
            raise InputError(
                f"The checkpoint has settings that {' and '.join(outside)} lacks "
                f"({', '.join(lost)}). Put them back in its Config."
            )
        _refuse_unknown(self.model, flags_of(detector))
        return detector

    def build(self, imports: Collection[str] = ()) -> DetectionModel:
        return self.detector(imports).build(self.task)

    def name(self, imports: Collection[str] = ()) -> str:
        return name_of(self.detector(imports))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        values = _frozen(values)
        _refuse_unknown(values, (field.name for field in fields(cls)))
        _refuse_unknown(values["inputs"], flags_of(InputConfig()))
        return cls(**values | {"inputs": InputConfig(**values["inputs"])})


def name_of(detector: Part[DetectionModel]) -> str:
    """Such as `votenet (compact backbone, arm3d relation)`: all that is not as published."""
    usual = {part.flag: part.name for part in parts_of(type(detector.config)())}
    parts = [
        part for part in parts_of(detector.config) if part.name != usual.get(part.flag, "none")
    ]
    listed = ", ".join(f"{part.name} {part.flag}" for part in parts)
    return f"{detector.name} ({listed})" if listed else detector.name


def _refuse_unknown(stored: Iterable[str], known: Iterable[str]) -> None:
    # An unknown field may change what the weights mean, so it cannot be passed over.
    if unknown := sorted(set(stored) - set(known)):
        raise InputError(
            f"The checkpoint has fields that this votelab does not know ({', '.join(unknown)}). "
            "Upgrade votelab."
        )


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
