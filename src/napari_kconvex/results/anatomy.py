"""What the name of an object says about it: which organ or lesion it is, and which objects are an organ's lesions.

In DICOM SEG a lesion names its parent as its site. An unknown name is Lesion for a child, and otherwise Tissue.
"""

import re
from typing import NamedTuple

from napari_kconvex.results.segmentation import Segmentation

# The keyword of a SNOMED CT concept in pydicom's dictionary, and the words for it. The first that matches counts.
_LESIONS = {
    "Necrosis": "necrosis|necrotic",
    "Edema": "o?edema",
    "NeoplasmSecondary": "metastas[ie]s|met",
    "Hemangioma": "ha?emangioma",
    "Hemorrhage": "ha?emorrhage|ha?ematoma",
    "Abscess": "abscess|abscesses",
    "Cyst": "cyst",
    "Nodule": "nodule",
    "Neoplasm": "(?:liver)?tumou?r|neoplasm|cancer|carcinoma|adenoma|sarcoma|glioma|hcc|gtv",
    "Mass": "mass|masses",
    "Lesion": "lesion",
}
_ANATOMY = {
    "PortalVein": "portal",
    "HepaticVein": "hepatic vein",
    "InferiorVenaCava": "inferior vena cava|ivc",
    "Aorta": "aorta",
    "Vein": "vein|vena|venous(?:system)?",
    "Artery": "artery|arteries",
    "BloodVessel": "vessel",
    "BileDuct": "bile ?duct|biliary",
    "Gallbladder": "gall ?bladder",
    "LymphNode": "lymph ?node",
    "AdrenalGland": "adrenal",
    "SpinalCord": "spinal cord",
    "SmallIntestine": "small (?:intestine|bowel)",
    "Esophagus": "o?esophagus",
    "Vertebra": "vertebrae?",
    "Liver": "liver|hepatic",
    "Kidney": "kidney|renal",
    **{word: word.lower() for word in ("Spleen", "Pancreas", "Stomach", "Duodenum", "Colon", "Rectum", "Bladder")},
    **{word: word.lower() for word in ("Prostate", "Uterus", "Ovary", "Breast", "Heart", "Lung", "Trachea")},
    **{word: word.lower() for word in ("Thyroid", "Brain", "Rib", "Bone", "Muscle")},
}
_PORTION = "segment|lobe|sector|duct|remnant|resected|parenchyma|cortex|medulla|ventricle"


class Meaning(NamedTuple):
    """Keywords of SNOMED CT concepts; "" for what a name does not say."""

    lesion: str
    anatomy: str
    side: str


def meaning_of(name: str) -> Meaning:
    """Return what an English name such as "left kidney" or "Liver_tumour2" says."""
    sides = [side for side in ("Left", "Right") if _says(name, side.lower())]
    lesion, anatomy = (next((k for k, w in table.items() if _says(name, w)), "") for table in (_LESIONS, _ANATOMY))
    return Meaning(lesion, anatomy, sides[0] if len(sides) == 1 else "")


def is_lesion(name: str) -> bool:
    """Return whether a child object is a lesion: any is, unless it is named as normal anatomy, such as a vein."""
    meaning = meaning_of(name)
    return bool(meaning.lesion) or not (meaning.anatomy or _says(name, _PORTION))


def lesions_of(result: Segmentation, name: str) -> list[str]:
    """Return the names of the lesions in an object, also those in its lobes or segments."""
    children = [each.name for each in result.objects if each.parent == name]
    return [found for child in children for found in ([child] if is_lesion(child) else lesions_of(result, child))]


def _says(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", name).lower()
    return re.search(rf"\b(?:{words})s?\b", spaced) is not None
