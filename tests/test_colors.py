import numpy as np
import pytest
from scipy.spatial.distance import pdist

from votelab.synthetic.classes import CLASSES
from votelab.utils.colors import class_colors, oklab

OWN = [f"part {number}" for number in range(1000)]


@pytest.mark.parametrize(("own", "least"), [(6, 0.05), (180, 0.025), (1000, 0.01)])
def test_no_two_classes_look_the_same(own, least):
    """A difference of about 0.02 can just be seen."""
    colors = class_colors([*CLASSES, *OWN[:own]])
    assert pdist(oklab(np.array(list(colors.values())))).min() > least


def test_a_colour_depends_on_neither_order_spelling_nor_later_lists():
    model = class_colors([*CLASSES, "pallet", "crate"])
    other = class_colors(["Crate", "pallet", "Night stand", *CLASSES[::-1]], ["barrel", "Chair"])
    assert all(other[name] == model[name] for name in (*CLASSES, "pallet"))
    assert (other["Crate"], other["Chair"]) == (model["crate"], model["chair"])
    assert other["barrel"] not in model.values()
    assert class_colors(["sofa"])["sofa"] == model["sofa"]


def test_oklab_gives_its_authors_values():
    lab = oklab(np.array([[255, 255, 255], [255, 0, 0]]))
    np.testing.assert_allclose(lab, [[1, 0, 0], [0.628, 0.225, 0.126]], atol=1e-3)
