"""The usual recipe, with geoai's defaults. Prints its megapixels and seconds, as JSON.

python -m speed_parts.baseline RASTER

It is timed on a crop, with start-up left out and nothing written, all of which favours it.
"""

import json
import sys
import time
from itertools import product

import numpy as np
import rasterio
import torch
from scipy import ndimage
from skimage.morphology import skeletonize
from torch import nn
from torch.nn import functional

from geocrack import networks
from geocrack.networks.blocks import DoubleConv
from geocrack.networks.resnet_aspp_unet import ResNet

TILE_PX, OVERLAP_PX, BATCH = 256, 64, 4
RUNS = 3
"""The fastest counts."""
CROP_PX = OVERLAP_PX + 10 * (TILE_PX - OVERLAP_PX)


class ResNetUNet(nn.Module):
    """`Unet("resnet34", classes=2)` of segmentation_models_pytorch: 24.4 M parameters."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNet(34)
        sizes = [(512 + 256, 256), (256 + 128, 128), (128 + 64, 64), (64 + 64, 32), (32, 16)]
        self.decoder = nn.ModuleList(DoubleConv(*size) for size in sizes)
        self.head = nn.Conv2d(16, 2, 3, padding=1)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(rgb / 255)
        for block in self.decoder:
            features = functional.interpolate(features, scale_factor=2.0)
            features = block(torch.cat([features, skips.pop()], 1) if skips else features)
        return self.head(features).softmax(1)[:, 1]


@torch.no_grad()
def segmented(path: str, network) -> np.ndarray:
    sums, counts = np.zeros((2, CROP_PX, CROP_PX), np.float32)
    starts = range(0, CROP_PX - OVERLAP_PX, TILE_PX - OVERLAP_PX)
    windows = list(product([(start, start + TILE_PX) for start in starts], repeat=2))
    with rasterio.open(path) as raster:
        for first in range(0, len(windows), BATCH):
            batch = windows[first : first + BATCH]
            tiles = np.stack([raster.read(window=window) for window in batch]).astype(np.float32)
            for (rows, columns), tile in zip(batch, network(torch.from_numpy(tiles)), strict=True):
                sums[slice(*rows), slice(*columns)] += tile.numpy()
                counts[slice(*rows), slice(*columns)] += 1
    return sums / counts > 0.5


def main(path: str) -> None:
    fast = networks.load("fast-unet").network
    candidates = {
        "baseline": ResNetUNet().eval(),
        "recipe": lambda rgb: fast(rgb).crack.sigmoid()[:, 0],
    }
    seconds = dict.fromkeys(candidates, np.inf)
    for name, network in [*candidates.items()] * RUNS:
        started = time.monotonic()
        mask = segmented(path, network)
        seconds[name] = min(seconds[name], time.monotonic() - started)
    # Random weights give no mask worth thinning, so both are charged for the real one.
    started = time.monotonic()
    ndimage.distance_transform_edt(mask)[skeletonize(mask)]
    measuring_s = time.monotonic() - started
    runs = {name: [mask.size / 1e6, spent + measuring_s] for name, spent in seconds.items()}
    print(json.dumps(runs))


if __name__ == "__main__":
    main(sys.argv[1])
