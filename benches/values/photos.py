"""Questions about the pictures in scikit-image's wheel. The answers are model-labelled.

All are CC0, in the public domain or without known restrictions: `skimage.data` credits each.
"""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path


@dataclass(frozen=True)
class Photo:
    file: str
    # Each question's choices, with the right one first.
    choices: dict[str, list[str]]
    flags: dict[str, bool]

    @property
    def path(self) -> Path:
        return Path(str(resources.files("skimage") / "data" / self.file))


SUBJECT = "What is in this picture?"
ANIMAL = "What animal is this?"

PHOTOS = [
    Photo(
        "chelsea.png",
        {
            SUBJECT: ["cat", "dog", "rocket", "coffee", "person", "car"],
            ANIMAL: ["cat", "dog", "rabbit", "horse"],
            "Which part of the animal is shown?": ["face", "tail", "paw"],
        },
        {"Is there a cat in the picture?": True, "Is there a dog in the picture?": False},
    ),
    Photo(
        "coffee.png",
        {
            SUBJECT: ["coffee", "cat", "dog", "rocket", "person", "car"],
            "What drink is this?": ["coffee", "orange juice", "wine", "beer"],
            "What utensil is on the saucer?": ["spoon", "fork", "knife"],
            "What is the table made of?": ["wood", "glass", "metal", "marble"],
        },
        {"Is there a spoon in the picture?": True, "Is there a cake in the picture?": False},
    ),
    Photo(
        "rocket.jpg",
        {
            SUBJECT: ["rocket", "cat", "dog", "coffee", "person", "car"],
            "What kind of vehicle is this?": ["rocket", "train", "ship", "truck", "bicycle"],
            "What color is the sky?": ["blue", "green", "red", "yellow"],
        },
        {"Are any lights on?": True, "Was this picture taken indoors?": False},
    ),
    Photo(
        "astronaut.png",
        {
            "What is this person's job?": ["astronaut", "doctor", "chef", "police officer"],
            "What color is the suit?": ["orange", "green", "purple", "yellow"],
            "What is on the left, behind the person?": ["flag", "window", "tree", "bookshelf"],
        },
        {"Is the person smiling?": True, "Is the person wearing glasses?": False},
    ),
    Photo(
        "camera.png",
        {
            "What is the man using?": ["camera", "laptop", "guitar", "umbrella"],
            "What is the camera standing on?": ["tripod", "table", "wall", "chair"],
            "What is the man wearing?": ["coat", "swimsuit", "apron", "uniform"],
        },
        {"Was this picture taken outdoors?": True, "Is the man wearing a hat?": False},
    ),
    Photo(
        "coins.png",
        {
            "What objects are these?": ["coins", "buttons", "cookies", "stamps"],
            "What shape are the objects?": ["round", "square", "triangular"],
        },
        {"Are there coins in the picture?": True, "Are there banknotes in the picture?": False},
    ),
    Photo(
        "horse.png",
        {
            ANIMAL: ["horse", "cat", "cow", "dog", "elephant"],
            "What color is the animal?": ["black", "brown", "red", "yellow"],
        },
        {"Is the animal standing?": True, "Is someone riding the animal?": False},
    ),
    Photo(
        "hubble_deep_field.jpg",
        {
            "What does this picture show?": ["space", "forest", "city", "beach"],
            "What color is the background?": ["black", "white", "green", "pink"],
        },
        {"Is the background dark?": True, "Is there a person in the picture?": False},
    ),
    Photo("brick.png", {"What is this surface made of?": ["brick", "wood", "sand", "cloth"]}, {}),
    Photo("grass.png", {"What covers the ground?": ["grass", "snow", "sand", "asphalt"]}, {}),
]
