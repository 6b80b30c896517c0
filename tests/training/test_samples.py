"""What the network is shown, and what it is asked to minimise."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geocrack.networks import Logits
from geocrack.networks.topology import NARROWEST_UNIT_PX, CellPlane
from geocrack.training import losses
from geocrack.training.augmentation import random_crop
from geocrack.training.batches import BatchMaker
from geocrack.training.degradation import Degradation
from geocrack.training.recipe import ImageGroup
from geocrack.training.samples import UNKNOWN, Sample, TruthBand
from geocrack.training.sources import GroupSource, OverlaySource
from geocrack.training.synthetic import SceneGenerator
from geocrack.training.targets import pattern_of_mask, sample_from_mask


def test_the_papers_losses_by_hand():
    pixels = torch.logit(torch.tensor([0.8, 0.4])), torch.tensor([1.0, 0.0]), torch.ones(2)
    focal = (-0.25 * 0.2**2 * np.log(0.8) - 0.75 * 0.4**2 * np.log(0.6)) / 2
    assert losses.mse(*pixels) == pytest.approx((0.04 + 0.16) / 2)
    assert losses.dice(*pixels) == pytest.approx(1 - 2.6 / 3.2)
    assert losses.focal_dice(*pixels) == pytest.approx(2 * focal, rel=1e-4)


def test_only_a_teacher_can_label_an_overlaid_crack():
    rgb = np.full((200, 200, 3), 200, np.uint8)
    grey = Sample(rgb // 2, np.full((200, 200, len(TruthBand)), 255, np.uint8))
    rgb[98:102] = 20
    real = sample_from_mask(rgb, rgb[..., 0] < 100, "outline")
    laid = OverlaySource([lambda _: real], lambda _: grey)(np.random.default_rng(0))
    assert np.median(laid.rgb) == pytest.approx(100, abs=5) and laid.rgb.min() < 50
    assert not laid.truth[..., TruthBand.WEIGHT].any()

    truth, none = torch.from_numpy(laid.truth[None, :64, :64]), torch.empty(0)
    taught = Logits(torch.full((1, 1, 64, 64), -6.0), none)
    taught.crack[..., 30:34, :] = 6
    for term in ("teacher_crack", "teacher_thin", "teacher_soft"):
        own = torch.zeros_like(taught.crack, requires_grad=True)
        for step in range(4):  # each pixel has its turn
            terms = {"thin": 1, term: 1}
            losses.total_loss(terms, Logits(own, none), truth, taught, step).backward()
        assert torch.equal(own.grad < 0, taught.crack > 0)


def test_a_speckle_of_marks_teaches_only_where_a_pattern_is():
    rgb, marks = np.full((300, 500, 3), 150, np.uint8), np.zeros((300, 500), bool)
    marks[60:220:20, 40:200:20] = marks[20:280:6, 400] = True
    truth = GroupSource([(rgb, marks)], ImageGroup(match=[], role="speckle", share=1))
    truth = truth(np.random.default_rng(11)).truth
    assert truth.shape[:2] == marks.shape and not truth[..., TruthBand.WEIGHT].any()
    assert truth[150, [110, 300, 400], TruthBand.PATTERN].tolist() == [255, 0, UNKNOWN]


def test_a_loose_brush_is_not_taught():
    rgb, brush = np.full((100, 100, 3), 150, np.uint8), np.zeros((100, 100), bool)
    rgb[52:54], brush[42:58] = 40, True
    truth = sample_from_mask(rgb, brush, "brush").truth[:, 50]
    assert set(np.flatnonzero(truth[:, TruthBand.CRACK])) <= {51, 52, 53, 54}
    assert truth[52:54, TruthBand.CRACK].all()
    assert not truth[42:50, TruthBand.WEIGHT].any() and truth[:38, TruthBand.WEIGHT].all()


@given(seed=st.integers(0, 2**32), rows=st.integers(60, 300))
def test_a_crop_keeps_picture_and_truth_together(seed, rows):
    marked = np.indices((rows, 250)).sum(axis=0) % 80 < 40
    planes = np.dstack([marked * np.uint8(255)] * len(TruthBand))
    part = random_crop(np.random.default_rng(seed), Sample(planes[..., :3].copy(), planes), 96)
    assert ((part.rgb[..., 0] > 127) == (part.truth[..., 0] > 0)).mean() > 0.97


def test_a_batch_follows_its_number_whichever_worker_makes_it():
    sources = [(SceneGenerator(shape=(96, 96)), 1)]
    make = BatchMaker(sources=sources, crop_px=64, size=2, close_ups=0.5, degraded=0.5, seed=3)
    first, other, again = (make(number)["rgb"] for number in (7, 8, 7))
    assert first.shape == (2, 64, 64, 3)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@given(seed=st.integers(0, 2**32))
def test_a_degradation_spoils_a_crop_and_its_probed_copy_alike(seed):
    degrade = Degradation.random(np.random.default_rng(seed))
    plain = np.full((128, 128, 3), 150, np.uint8)
    marked = plain.copy()
    marked[:4] = 30
    # The longest smear reaches 30 px, and JPEG spreads a change over 16 more.
    assert np.array_equal(degrade(plain)[64:], degrade(marked)[64:])


def test_probes_teach_the_narrowest_width_that_is_found_and_the_share_that_is_lost():
    widths_px = torch.logspace(-1, 4, 200, base=2).reshape(-1, 1, 1).expand(-1, 16, 16)

    def found_from(width_px):
        return torch.where(widths_px[:, None] > width_px, 5.0, -5.0)

    planes = torch.zeros(1, len(CellPlane), 1, 1, requires_grad=True)
    optimiser = torch.optim.Rprop([planes], 0.1)
    for _ in range(40):
        optimiser.zero_grad()
        cells = planes.expand(200, -1, -1, -1)
        losses.probe_loss(cells, widths_px, found_from(4), found_from(1)).backward()
        optimiser.step()
    learnt = planes.detach().flatten()
    # It errs on the wide side, since four probes in five must be found at that width.
    assert 4 < NARROWEST_UNIT_PX * learnt[CellPlane.NARROWEST].exp() < 8
    # Of the four doublings of width that the clean crops show, two are left.
    assert learnt[CellPlane.CLEAR].sigmoid() == pytest.approx(0.5, abs=0.02)


def test_closed_cells_are_a_pattern_and_a_lone_crack_is_not():
    mask = np.zeros((400, 700), bool)
    mask[100:301:40, 100:301] = mask[100:301, 100:301:40] = mask[:, 600] = True
    pattern = pattern_of_mask(mask)
    assert (pattern[130:270, 130:270] == 255).all() and not pattern[:, 330:].any()
