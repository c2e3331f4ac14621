"""What befalls a scan after it was labelled: thinning, noise, and points that float."""

from dataclasses import replace

import numpy as np

from ..scenes.scene import Scene
from .dice import Dice

# Points. A small room with so few is as sparse as a whole flat with 4,000.
SPARSEST = 1_500
FEWEST_LEFT = 5  # points; an object that keeps fewer is ignored


def degrade(rng: Dice, scene: Scene, single_view: bool) -> Scene:
    """Most scenes are left as they are. The boxes stay those of the clean scan."""
    bulk = np.random.default_rng(rng.getrandbits(64))
    if rng.chance(0.08 if single_view else 0.3):
        scene = thinned(scene, int(SPARSEST * 8 ** rng(0, 1)))
    elif len(scene.xyz) > 25_000 and rng.chance(0.3):
        # Data sets keep a fixed number of points, so their large rooms are sparse.
        scene = thinned(scene, int(len(scene.xyz) * rng(0.35, 1)))
    if rng.chance(0.12):
        errors = bulk.standard_normal(scene.xyz.shape, np.float32)
        scene = replace(scene, xyz=scene.xyz + np.float32(rng(0.005, 0.025)) * errors)
    if rng.chance(0.15):
        scene = _with_floaters(rng, bulk, scene)
    return scene


def thinned(scene: Scene, count: int) -> Scene:
    """The first points, which are a fair sample, with the boxes of the objects that still show."""
    assert scene.instances is not None and scene.ignored is not None and scene.facing is not None
    owners = scene.instances[:count] + 1
    shown = np.bincount(owners, minlength=len(scene.boxes) + 1)[1:] >= FEWEST_LEFT
    instances = np.append(-1, np.where(shown, shown.cumsum() - 1, -1)).take(owners)
    return replace(
        scene,
        xyz=scene.xyz[:count],
        boxes=scene.boxes[shown],
        labels=scene.labels[shown],
        facing=scene.facing[shown],
        instances=instances,
        ignored=scene.ignored[:count] | ((owners > 0) & (instances < 0)),
    )


def _with_floaters(rng: Dice, bulk: np.random.Generator, scene: Scene) -> Scene:
    """Throw some points of the background into the air, singly or in wisps."""
    assert scene.instances is not None and scene.ignored is not None
    rows = bulk.integers(len(scene.xyz), size=int(len(scene.xyz) * 0.03 * rng(0.1, 1) ** 2))
    rows = rows[(scene.instances[rows] < 0) & ~scene.ignored[rows]]
    count = rng.pick(len(rows) + 1, len(rng.times(2, 12)))
    middles = scene.xyz[bulk.integers(len(scene.xyz), size=count)]
    middles = middles + bulk.normal((0, 0, 0.2), rng(0.1, 0.5), (count, 3))
    xyz = scene.xyz.copy()
    xyz[rows] = middles[np.arange(len(rows)) % count] + bulk.normal(0, 0.08, (len(rows), 3))
    return replace(scene, xyz=xyz)
