"""ScanObjectNN (Uy et al. 2019), and its few-shot splits: Table 20 of Ye et al. 2023."""

from pathlib import Path

from fewpoint.datasets.dataset import Dataset
from fewpoint.datasets.hdf5 import read_hdf5
from fewpoint.datasets.published.search import find, find_pair, read_pair
from fewpoint.datasets.splits import Split, hold_out_objects
from fewpoint.errors import FewpointError

CLASSES = [
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
]
NOVEL = (
    {"shelf", "door", "bin", "box", "bag"},
    {"chair", "sofa", "desk", "bed", "pillow"},
    {"cabinet", "table", "display", "sink", "toilet"},
)
WHERE = (
    "fill in its authors' form at hkust-vgd.github.io/scanobjectnn for h5_files.zip, or get "
    "ScanObjectNN_FS from the links at github.com/cgye96/A_Closer_Look_At_3DFSL"
)
_NOVEL_CLOUDS = (4340, 5169, 4789)
_PERTURBED = "objectdataset_augmentedrot_scale75.h5"  # PB_T50_RS


def few_shot_split(root: Path, fold: int) -> Split:
    """Five novel classes; the other ten train, and some of their objects validate."""
    # The variant with background, unless the user's folder is the one without.
    pair = find_pair(root, f"main_split/training_{_PERTURBED}", f"main_split/test_{_PERTURBED}")
    pair = pair or find_pair(root, f"training_{_PERTURBED}", f"test_{_PERTURBED}")
    if pair is None:
        base, novel = _read_authors_files(root, fold)
        return Split(*hold_out_objects(base), novel)
    # An object's perturbed copies share a file, so the official test file holds other objects.
    training, held_out = (read_hdf5([file], CLASSES) for file in pair)
    everything = training.having([*training.items, *held_out.items])
    base_classes = set(CLASSES) - NOVEL[fold]
    return Split(
        training.only(base_classes), held_out.only(base_classes), everything.only(NOVEL[fold])
    )


def _read_authors_files(root: Path, fold: int) -> tuple[Dataset, Dataset]:
    """The paper numbers its splits in two ways, so a file is known by what it holds."""
    for file in find(root, "test_scanobjectnn_PB_T50_RS_fsl_[123].h5"):
        pair = file.with_name(file.name.replace("test", "train", 1)), file
        base, novel = read_pair(pair, CLASSES, NOVEL[fold])
        if set(novel.classes) == NOVEL[fold] or len(novel.items) == _NOVEL_CLOUDS[fold]:
            return base, novel
    classes = ", ".join(sorted(NOVEL[fold]))
    raise FewpointError(f"{root}: holds no ScanObjectNN that tests on {classes}; {WHERE}")
