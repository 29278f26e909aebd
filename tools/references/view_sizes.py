"""Records transformers' sizes of views for MiniCPM-V 4.6 and Qwen3.5, at the published settings.

Needs tools/requirements/oracle.txt.
"""

import random

import transformers
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

from tools.cases import write_cases
from tools.repository import REFERENCES

# Around the area of one view, between two equally near grids, and thin.
SIZES = [(1, 1), (448, 448), (449, 448), (640, 480), (896, 448), (1200, 600), (600, 1200)]
SIZES += [(1100, 1100), (1920, 1080), (4032, 3024), (8000, 6000), (5000, 1), (1, 5000), (9000, 50)]
RANDOM_SIZES = 100
RESOLUTION, PATCH = 448, 14
# Each a `downsample_mode` and a `max_slice_nums`.
SETTINGS = [("16x", 9), ("16x", 36), ("4x", 9)]

QWEN_CELL, QWEN_LEAST_PIXELS = 32, 1 << 16
# A caller's bound, and the checkpoints' own limit.
QWEN_TOKENS = [1024, 16_384]


def sliced(width: int, height: int, mode: str, most: int) -> list[list[int]]:
    """The overview's size, the grid and a slice's size, each with the horizontal first."""
    own, size = transformers.MiniCPMV4_6ImageProcessorPil(), (height, width)
    grid = own.get_sliced_grid(size, most, RESOLUTION)
    overview = own.find_best_resize(size, RESOLUTION, PATCH, mode, allow_upscale=grid is None)
    if grid is None:
        return [list(overview[::-1])]
    whole = own.get_refine_size(size, grid, RESOLUTION, PATCH, mode, allow_upscale=True)
    return [list(overview[::-1]), grid[::-1], [whole[1] // grid[1], whole[0] // grid[0]]]


def whole(width: int, height: int, tokens: int) -> list[int] | None:
    """None for a picture that is refused."""
    try:
        size = smart_resize(height, width, QWEN_CELL, QWEN_LEAST_PIXELS, tokens * QWEN_CELL**2)
    except ValueError:
        return None
    return list(size[::-1])


def main() -> None:
    draw = random.Random(0)
    sides = [int(2 ** draw.uniform(4, 12.5)) for _ in range(2 * RANDOM_SIZES)]
    cases = (
        {
            "size": size,
            "minicpmv4_6": [sliced(*size, *settings) for settings in SETTINGS],
            "qwen3_5": [whole(*size, tokens) for tokens in QWEN_TOKENS],
        }
        for size in [*SIZES, *zip(sides[::2], sides[1::2], strict=True)]
    )
    write_cases(REFERENCES / "view-sizes.json", cases)


if __name__ == "__main__":
    main()
