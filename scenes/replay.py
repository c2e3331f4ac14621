"""Training scenes mixed with rooms of another set, so that its classes are not forgotten."""

from dataclasses import dataclass, replace

import numpy as np

from ..utils.class_names import class_numbers
from .scene import Scene, SceneSet

PREFIX = "replay/"  # no scene's name has a slash


def with_replay(
    scenes: SceneSet, rooms: SceneSet, classes: tuple[str, ...], oriented: bool
) -> SceneSet:
    """Each epoch has all of `scenes`, and as many `rooms` that no earlier epoch had."""
    mixture = _Mixture(scenes, rooms, classes, oriented)
    return replace(
        scenes,
        classes=classes,
        oriented=oriented,
        names=[*scenes.names, *(f"{PREFIX}{number}" for number in range(len(scenes)))],
        read=mixture,
        read_in_epoch=mixture,
    )


@dataclass(frozen=True)
class _Mixture:
    scenes: SceneSet
    rooms: SceneSet
    classes: tuple[str, ...]
    oriented: bool

    def __call__(self, name: str, epoch: int = 0) -> Scene:
        if not name.startswith(PREFIX):
            return self._relabelled(self.scenes.read(name), self.scenes)
        number = epoch * len(self.scenes) + int(name.removeprefix(PREFIX))
        room = self._relabelled(self.rooms[number % len(self.rooms)], self.rooms)
        if room.colors is None:  # a network that takes colours must find these by shape
            room = replace(room, colors=np.full(room.xyz.shape, 0.5, np.float32))
        return room

    def _relabelled(self, scene: Scene, origin: SceneSet) -> Scene:
        """In the mixture's classes. Those that its own set lacks are unlabelled."""
        numbers = class_numbers(origin.classes, self.classes)
        complete = numbers if scene.labelled_classes is None else numbers[scene.labelled_classes]
        labels, instances = numbers[scene.labels].astype(np.int64), None
        if scene.instances is not None and origin.oriented and self.oriented:
            rows = np.where(labels >= 0, np.cumsum(labels >= 0) - 1, -1)
            instances = np.append(rows, -1)[scene.instances]
        return replace(
            scene,
            boxes=scene.boxes[labels >= 0],
            labels=labels[labels >= 0],
            instances=instances,
            labelled_classes=np.isin(np.arange(len(self.classes)), complete),
        )
