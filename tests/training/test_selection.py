"""Which model of a run counts as the best."""

import numpy as np

from geocrack import networks
from geocrack.core.pixels import ProbabilityMap
from geocrack.training.evaluation import MatchCounts, Score, score_tile
from geocrack.training.label_mask import Label, LabelledTile
from geocrack.training.selection import doubt_about, merit, why_start_was_kept

PLAIN = networks.Description(name="plain", network="fast-unet")


def test_losing_the_real_cracks_with_the_rejected_ones_is_worse():
    rgb, label_mask = np.full((100, 200, 3), 150, np.uint8), np.zeros((100, 200), np.uint8)
    label_mask[20:25, 20:180], label_mask[70:75, 20:180] = Label.REJECTED, Label.UNREVIEWED

    def score(*found):
        def segmenter(window, box):
            return ProbabilityMap(box=box, crack=np.isin(label_mask, found) * np.uint8(255))

        return score_tile(
            segmenter, LabelledTile(name="", rgb=rgb, label_mask=label_mask), PLAIN
        ).score

    before = score(Label.REJECTED, Label.UNREVIEWED)
    assert merit(score(), before) < merit(before, before) < merit(score(Label.UNREVIEWED), before)
    assert doubt_about(score(Label.UNREVIEWED)) is None
    warning = why_start_was_kept(before, score(), "start")
    assert "found 0% of the lines that were not rejected" in warning


def test_a_model_that_could_not_be_checked_on_cracks_says_so():
    assert "unchecked" in doubt_about(Score())
    assert "hold no crack" in doubt_about(Score(area_px=1000))
    assert "almost none" in doubt_about(Score(area_px=1000, lines=MatchCounts(100, 5, 5, 0)))
    assert doubt_about(Score(area_px=1000, lines=MatchCounts(100, 80, 90, 10))) is None
