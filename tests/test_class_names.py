from votelab import scannet, sunrgbd, synthetic
from votelab.utils.class_names import class_key

SPELLINGS = [
    ("showercurtrain", "shower curtain", "Shower_Curtain", "shower-curtain"),
    ("night_stand", "nightstand", "Night Stand"),
    ("refrigerator", "refridgerator"),
    ("garbagebin", "garbage bin"),
    ("caf\u00e9 table", "CAFE\u0301_TABLE"),
    ("curtain",),
    ("椅子",),
    ("桌子",),
    ("shelf 1-12", "Shelf_1_12"),
    ("shelf 11-2",),
    ("-",),
    ("_",),
]


def test_spellings_share_a_key_with_each_other_and_with_no_other_class():
    keys = [{class_key(name) for name in names} for names in SPELLINGS]
    assert [len(key) for key in keys] == [1] * len(SPELLINGS)
    assert len(set.union(*keys)) == len(SPELLINGS)


def test_no_data_set_has_two_classes_of_one_key():
    for source in (scannet, sunrgbd, synthetic):
        assert len({class_key(name) for name in source.CLASSES}) == len(source.CLASSES)
