"""Records the views that transformers makes for LFM2-VL at the published settings.

Needs tools/requirements/oracle.txt. On x86-64 without AVX2, torchvision resizes in another way.
"""

import random
import zlib

import numpy as np
import torch
import transformers
from PIL import Image

from tools.cases import write_cases
from tools.fixtures.lfm2_vl.oracle import joined_views
from tools.repository import REFERENCES

# Around the thresholds, on halves that round to even, and of equally near grids.
SIZES = [(1, 1), (48, 80), (256, 256), (512, 512), (528, 528), (720, 720), (721, 721)]
SIZES += [(1024, 512), (1040, 512), (1041, 512), (1280, 1024), (1920, 1080), (4032, 3024)]
SIZES += [(1000, 1), (8192, 15), (15, 3000), (7000, 100), (1086, 1086), (1087, 1087)]
RANDOM_SIZES = 150
# Shrunk, grown, and cut into tiles. Pillow would resize the tall one's height first.
DRAWN = [(700, 500), (45, 31), (130, 4200)]


def noise(width: int, height: int) -> Image.Image:
    """Levels that Rust can work out too."""
    at = np.arange(width * height * 3, dtype=np.uint64)
    return Image.fromarray((at * at % 251).astype(np.uint8).reshape(height, width, 3))


def layout(width: int, height: int) -> dict[str, object] | None:
    """None where a view would have more patches than the model takes."""
    own = transformers.Lfm2VlImageProcessor()
    keys = ["downsample_factor", "encoder_patch_size", "max_image_tokens", "max_pixels_tolerance"]
    keys += ["max_tiles", "min_image_tokens", "min_tiles", "tile_size"]
    _, rows, columns, *whole = own._get_split_layout(
        height, width, **{key: getattr(own, key) for key in keys}
    )
    if whole[0] * whole[1] > own.max_num_patches * own.encoder_patch_size**2:
        return None
    return {"size": [width, height], "grid": [columns, rows], "whole": whole[::-1]}


def pixels(size: tuple[int, int], resample: int) -> dict[str, object]:
    own = transformers.Lfm2VlImageProcessor(resample=resample, do_rescale=False, do_normalize=False)
    views = joined_views(own(noise(*size), return_tensors="pt"), own.encoder_patch_size)
    levels = (view.permute(1, 2, 0).to(torch.uint8).numpy().tobytes() for view in views)
    return {"size": size, "resample": resample, "crc32": list(map(zlib.crc32, levels))}


def main() -> None:
    draw = random.Random(0)
    sides = [int(2 ** draw.uniform(6, 12.3)) for _ in range(2 * RANDOM_SIZES)]
    layouts = (layout(*size) for size in [*SIZES, *zip(sides[::2], sides[1::2], strict=True)])
    write_cases(REFERENCES / "lfm2-vl-layouts.json", filter(None, layouts))
    drawn = (pixels(size, resample) for size in DRAWN for resample in (2, 3))
    write_cases(REFERENCES / "lfm2-vl-pixels.json", drawn)


if __name__ == "__main__":
    main()
