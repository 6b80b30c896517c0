"""Nothing depends on where the borders fall, or on the order of the blocks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.morphology import thin
from tracing import truth

from geocrack import tracing
from geocrack.core.grid import Box
from geocrack.core.pixels import LINEAR, ImageWindow, ProbabilityMap
from geocrack.core.runs import Runs, unit
from geocrack.tracing import assembly, batching, thinning
from geocrack.tracing.light import LinearLight
from geocrack.tracing.sampling import Rays, Sampler, steps

seeds = st.integers(0, 2**32)
tiles = st.sampled_from([128, 144, 160, 208])


def tangle(rng, count=5, length=260):
    lines = [truth.curve(rng, length, centre=rng.uniform(40, 280, 2)) for _ in range(count)]
    crack = truth.band(lines, rng.uniform(2, 12, count))
    return truth.probability(crack, rng=rng), truth.photograph(rng, [(crack, 0.15)])


def assert_same(one, other):
    assert len(one) == len(other)
    assert shapely.equals_exact(one.lines, other.lines, 1e-6).all()
    np.testing.assert_array_equal(one.network, other.network)
    np.testing.assert_allclose(one.confidence, other.confidence)
    np.testing.assert_allclose(one.width_px, other.width_px, atol=1e-3)
    np.testing.assert_allclose(one.stations.xy, other.stations.xy, atol=1e-6)


@settings(max_examples=20)
@given(seeds, tiles)
def test_tiles_and_their_order_change_nothing(seed, tile):
    rng = np.random.default_rng(seed)
    crack, rgb = tangle(rng)
    parts = [tracing.trace_tile(*block) for block in truth.blocks(crack, rgb, tile=tile)]
    rng.shuffle(parts)

    assert_same(tracing.assemble(parts, truth.THRESHOLD), truth.trace(crack, rgb))


@settings(max_examples=15)
@given(seeds, tiles, st.floats(20, 50))
def test_wide_band_is_one_line_across_borders(seed, tile, width):
    line = truth.curve(np.random.default_rng(seed), bend=0.1)
    crack = truth.mask(truth.band(line, width))

    assert truth.trace(crack, tile=tile).length_px == pytest.approx(
        [truth.trace(crack).length_px.item()], rel=0.001
    )


@given(seeds, st.floats(0.5, 3), st.floats(-1, 1.5))
def test_any_mask_gives_sound_geometry(seed, size, level):
    rng = np.random.default_rng(seed)
    crack = (truth.grain(rng, (150, 150), size) > level) * np.uint8(255)
    rgb = rng.choice(np.array([0, 30, 255], np.uint8), (150, 150, 3))

    traced = truth.trace(crack, rgb, tile=128)

    assert shapely.is_valid(traced.lines).all()
    assert np.isfinite(traced.width_px).all()
    assert (traced.width_px.max >= traced.width_px.mean).all()
    assert (traced.stations.along_px <= traced.length_px[traced.stations.crack]).all()


@given(seeds)
def test_thinning_agrees_with_scikit_image(seed):
    mask = np.pad(truth.grain(np.random.default_rng(seed), (60, 60), 2.5) > 0, 1)

    pixels = np.flatnonzero(mask)
    found = thinning.thin(mask.astype(np.uint8), pixels, pixels[:0])

    np.testing.assert_array_equal(found, np.flatnonzero(thin(mask)))


def test_threads_and_pickling_change_nothing():
    crack, rgb = tangle(np.random.default_rng(0))
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda b: tracing.trace_tile(*b), truth.blocks(crack, rgb, tile=128))
        sent = pickle.dumps(list(parts))

    assert len(sent) < crack.size / 4
    assert_same(tracing.assemble(pickle.loads(sent), truth.THRESHOLD), truth.trace(crack, rgb))


def test_assembling_in_batches_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    crack = np.hstack([np.pad(tangle(rng)[0], 112) for _ in range(4)])
    whole = truth.trace(crack, tile=256)
    monkeypatch.setattr(batching, "BATCH_VERTICES", 50)

    assert_same(truth.trace(crack, tile=256), whole)


@settings(max_examples=6)
@given(seeds, st.booleans())
def test_finishing_cracks_while_blocks_come_changes_nothing(seed, is_shuffled):
    rng = np.random.default_rng(seed)
    crack = np.hstack([np.pad(tangle(rng)[0], [(0, 0), (0, rng.integers(60))]) for _ in range(4)])
    blocks = list(truth.blocks(crack, None, tile=208))
    if is_shuffled:
        rng.shuffle(blocks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "RELEASE_VERTICES", 1)
        assembler = tracing.Assembler([b[0] for b in blocks], tracing.CLEANING)
        early = [assembler.add(block[0], tracing.trace_tile(*block)) for block in blocks]
    batches = [*filter(None, early), assembler.finish()]
    traced = tracing.Traced.concatenate([tracing.assemble(x, truth.THRESHOLD) for x in batches])

    assert_same(traced.take(np.lexsort(traced.sort_keys.T)), truth.trace(crack))


def test_block_wider_than_opencv_can_sample():
    crack = np.zeros((16, 33_000), np.uint8)
    crack[7:10] = 255

    assert truth.trace(crack, tile=40_000).length_px == pytest.approx([33_000], abs=1)


def test_no_blocks_give_no_cracks():
    assert len(tracing.assemble([], truth.THRESHOLD)) == 0


@pytest.mark.parametrize(("surface_rows", "count"), [((0, 20), 1), ((8, 20), 1), ((9, 11), 0)])
def test_a_line_counts_on_a_surface_or_near_its_edge_but_not_in_a_gap(surface_rows, count):
    crack, surface = np.zeros((320, 320), np.uint8), np.zeros((20, 20), np.uint8)
    crack[150:153, 40:280], surface[slice(*surface_rows)] = 255, 255
    evidence = ProbabilityMap(box=Box(0, 0, 320, 320), crack=crack, surface=surface)
    blocks = [tracing.trace_tile(core, evidence, None, 0.5) for core in evidence.box.split(160)]
    assert len(tracing.assemble(blocks, 0.5)) == count


@given(seed=st.integers(0, 2**32), ahead_px=st.floats(1, 110), aside_px=st.floats(0, 40))
def test_light_is_worked_out_wherever_it_is_read(seed, ahead_px, aside_px):
    random = np.random.default_rng(seed)
    grey = random.integers(9, 256, (300, 400), np.uint8)
    picture = ImageWindow(box=Box(100, 50, 400, 450), rgb=np.dstack([grey] * 3), valid=grey < 250)
    whole = Sampler(np.where(picture.valid, LINEAR[grey], np.nan), picture.box, np.nan)
    rays = Rays(random.integers((50, 100), (450, 400), (3, 2)), unit(random.normal(size=(3, 2))))
    where = rays, steps(-ahead_px, ahead_px, 40), (-aside_px, 0, aside_px)
    found = LinearLight.around(picture, rays.pixel, 128).along(*where)
    assert np.array_equal(found, whole.along(*where), equal_nan=True)


@given(st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=15, max_size=40), st.integers(1, 7))
def test_a_running_median_is_the_middle_of_each_sorted_window(values, reach):
    found = Runs(np.array([len(values)])).running_median(np.array(values), reach)
    windows = np.lib.stride_tricks.sliding_window_view(values, 2 * reach + 1)
    expected = np.pad(np.sort(windows)[:, reach], reach, "edge")
    assert np.array_equal(found, expected, equal_nan=True)
