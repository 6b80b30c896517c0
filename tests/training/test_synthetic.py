import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from geocrack.training.samples import TruthBand
from geocrack.training.synthetic import SceneGenerator, cracks, paths
from geocrack.training.synthetic.fields import heading


@given(width=st.floats(0.5, 30), degrees=st.integers(1, 89))
def test_a_drawn_crack_has_the_width_that_was_asked_for(width, degrees):
    reach = heading(np.radians(degrees)) * 100
    line = paths.CrackPath(np.linspace(130.3 - reach, 130.3 + reach, 200), np.full(200, width))
    assert cracks.rasterise((260, 260), [line]).sum() / 200 == pytest.approx(
        width, rel=0.01, abs=0.08
    )


@given(seed=st.integers(0, 2**32), length=st.floats(0, 500))
def test_a_wandering_line_keeps_its_ends(seed, length):
    style = paths.CrackStyle(width_px=2, grain_px=4, jaggedness=0.3, unevenness=0.3)
    ends = np.array([(5.0, 7.0), (5 + length, 7)])
    points = paths.wander(np.random.default_rng(seed), *ends, style)
    assert points[[0, -1]] == pytest.approx(ends)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_a_scene_follows_its_seed_and_has_no_crack_on_hidden_ground(seed):
    first, second = (
        SceneGenerator(shape=(192, 256))(np.random.default_rng(seed)) for _ in range(2)
    )
    assert np.array_equal(first.rgb, second.rgb) and first.rgb.shape == (192, 256, 3)
    assert not first.truth[..., TruthBand.CRACK][first.truth[..., TruthBand.SURFACE] == 0].any()
