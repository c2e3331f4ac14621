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
        room = self.rooms[number % len(self.rooms)]
        if room.colors is None:
            room = replace(room, colors=_random_colors(room, np.random.default_rng(number)))
        return self._relabelled(room, self.rooms)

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
            facing=None if scene.facing is None else scene.facing[labels >= 0],
            labelled_classes=np.isin(np.arange(len(self.classes)), complete),
        )


def _random_colors(room: Scene, rng: np.random.Generator) -> np.ndarray:
    """One for each object, so that a network that takes colours goes on finding these by shape."""
    objects = np.zeros(len(room.xyz), int) if room.instances is None else room.instances + 1
    return rng.random((objects.max() + 1, 3), np.float32).take(objects, axis=0)
