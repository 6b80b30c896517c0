"""Camera poses, lenses and a sparse cloud of points, by COLMAP's structure from motion."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pycolmap

from geocrack.core.pixels import Floats, Ints
from geocrack.mosaicking.features import Pair, features_of, reduction
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.scene import Lens, View
from geocrack.mosaicking.workspace import Workspace

_TIES_A_VIEW = 500
"""Pairs use only a photo's best-connected features, as COLMAP's time grows with their number."""
_TIES_A_PAIR = 80
"""So many more are kept for each pair, so that weak links across strips survive."""
_VARIED_AXES_DEG = 3.0
"""While all cameras look the same way, focal length trades off against distance. By judgement."""
_FOUND_FOCAL_ERROR = 0.02


@dataclass(frozen=True, eq=False, kw_only=True)
class Block:
    """Photos that hang together, in axes and units of their own."""

    views: list[View]
    points: Floats
    seen: list[Ints]
    """For each view, the numbers of the points that it shows."""
    focal_error: float
    """A relative 90% bound."""
    shape_error: float
    """A relative 90% bound on how much the scale may vary within the block."""
    model: pycolmap.Reconstruction | None = None

    def moved(self, scale: float, rotation: Floats, shift: Floats) -> "Block":
        """Return the block in axes in which a point p becomes scale * rotation @ p + shift."""
        views = [view.moved(scale, rotation, shift) for view in self.views]
        return replace(self, views=views, points=scale * self.points @ rotation.T + shift)

    @property
    def centres(self) -> Floats:
        return np.array([view.centre for view in self.views])


def reconstruct(
    photos: Sequence[Photo], pairs: Sequence[Pair], workspace: Workspace
) -> list[Block]:
    """Return the blocks that the photos of `pairs` form. A photo is in one block at most."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    numbers = sorted({number for pair in pairs for number in (pair.first, pair.second)})
    key = [(number, photos[number].key, photos[number].focal_px) for number in numbers]
    # COLMAP opens files by narrow names, so on Windows it cannot work beside every output.
    with tempfile.TemporaryDirectory(prefix="geocrack-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        files = workspace.cached(
            ("models", key), lambda: dict(_mapped(photos, numbers, pairs, folder, workspace))
        )
        for file, content in files.items():
            (folder / "read" / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / "read" / file).write_bytes(content.tobytes())
        models = [pycolmap.Reconstruction(path) for path in sorted(folder.glob("read/*"))]
    blocks = []
    taken: set[int] = set()
    for model in sorted(models, key=lambda model: -model.num_reg_images()):
        for image_id in taken & set(model.reg_image_ids()):
            model.deregister_frame(image_id)
        if model.num_reg_images() >= 3 and model.num_points3D() >= _TIES_A_PAIR:
            taken |= set(model.reg_image_ids())
            blocks.append(adjusted(model, photos, workspace))
    return blocks


def adjusted(
    model: pycolmap.Reconstruction,
    photos: Sequence[Photo],
    workspace: Workspace,
    priors: dict[int, tuple[Floats, Floats]] | None = None,
    keeps_lenses: bool = False,
) -> Block:
    """Refine a model by bundle adjustment, and return it as a block.

    `priors` holds photos' GPS positions with their standard deviations. They keep a long strip
    from bending, which the photos alone cannot.
    """
    ids = sorted(model.reg_image_ids())
    axes = np.array([model.image(each).viewing_direction() for each in ids])
    spread_deg = np.degrees(np.median(np.linalg.norm(axes - np.median(axes, axis=0), axis=1)))
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    finds_focal = bool(spread_deg > _VARIED_AXES_DEG)
    options.refine_focal_length = finds_focal and not keeps_lenses
    options.refine_extra_params = not keeps_lenses
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.solver_options.max_num_iterations = 30
    options.ceres.solver_options.function_tolerance = 1e-6
    options.ceres.solver_options.num_threads = workspace.pool.worker_count()
    config = pycolmap.BundleAdjustmentConfig()
    for image_id in ids:
        config.add_image(image_id)
    if priors:
        prior_options = pycolmap.PosePriorBundleAdjustmentOptions()
        prior_options.alignment_ransac.random_seed = 0
        prior_options.alignment_ransac.max_error = 1e6  # wild fixes have been left out
        prior_options.ceres.prior_position_loss_function_type = pycolmap.LossFunctionType.SOFT_L1
        poses = [_pose_prior(model.image(number + 1), *prior) for number, prior in priors.items()]
        pycolmap.create_pose_prior_bundle_adjuster(
            options, prior_options, config, poses, model
        ).solve()
    else:
        config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
        pycolmap.create_default_bundle_adjuster(options, config, model).solve()
    tagged_error = max(photos[each - 1].focal_px.error for each in ids)
    return _block(model, photos, workspace, _FOUND_FOCAL_ERROR if finds_focal else tagged_error)


def _pose_prior(image: pycolmap.Image, position: Floats, deviation: Floats) -> pycolmap.PosePrior:
    return pycolmap.PosePrior(
        corr_data_id=image.data_id,
        position=position,
        position_covariance=np.diag(deviation**2),
        coordinate_system=pycolmap.PosePriorCoordinateSystem.CARTESIAN,
    )


def _block(
    model: pycolmap.Reconstruction,
    photos: Sequence[Photo],
    workspace: Workspace,
    focal_error: float,
) -> Block:
    point_ids = np.array(sorted(model.point3D_ids()))
    lenses: dict[int, Lens] = {}
    views = []
    seen: list[Ints] = []
    for image_id in sorted(model.reg_image_ids()):
        image = model.image(image_id)
        photo = photos[image_id - 1]
        focal_px, _, _, *distortion = model.camera(image.camera_id).params
        lens = Lens.of("RADIAL", photo.size, focal_px * reduction(photo), *distortion)
        view = View(
            number=image_id - 1,
            lens=lenses.setdefault(image.camera_id, lens),
            rotation=image.cam_from_world().rotation.matrix(),
            centre=image.projection_center(),
            blur=float(features_of(photo, workspace)["blur"][0]),
        )
        views.append(view)
        own_ids = [point.point3D_id for point in image.get_observation_points2D()]
        seen.append(np.searchsorted(point_ids, own_ids))
    return Block(
        views=views,
        points=np.array([model.point3D(each).xyz for each in point_ids.tolist()]),
        seen=seen,
        focal_error=focal_error,
        shape_error=0.002 * np.sqrt(len(views)),  # drift from photo to photo, by judgement
        model=model,
    )


def _mapped(
    photos: Sequence[Photo],
    numbers: Sequence[int],
    pairs: Sequence[Pair],
    folder: Path,
    workspace: Workspace,
) -> Iterator[tuple[str, np.ndarray]]:
    """Run COLMAP's incremental mapper, and give the names and bytes of its models' files."""
    with pycolmap.Database.open(folder / "ties.db") as database:
        _write_ties(database, photos, numbers, _thinned(pairs), workspace)
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=workspace.pool.worker_count(),
        random_seed=0,
        extract_colors=False,
        min_model_size=3,
        init_num_trials=30,
        ba_refine_focal_length=False,
        # Far fewer adjustments than COLMAP's default, since `adjusted` follows.
        ba_local_max_num_iterations=8,
        ba_local_max_refinements=1,
        ba_local_function_tolerance=1e-3,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_max_num_iterations=20,
        ba_global_max_refinements=1,
        ba_global_function_tolerance=1e-4,
    )
    options.mapper.init_min_num_inliers = 50
    options.mapper.init_min_tri_angle = 6
    options.mapper.abs_pose_min_num_inliers = 15
    options.mapper.abs_pose_refine_focal_length = False
    options.triangulation.ignore_two_view_tracks = False  # little overlap leaves no others
    shares = iter(np.linspace(0, 1, len(numbers)))
    (folder / "written").mkdir()
    pycolmap.incremental_mapping(
        folder / "ties.db",
        folder,
        folder / "written",
        options,
        next_image_callback=lambda: workspace.on_progress(next(shares, 1.0)),
    )
    for path in folder.glob("written/*/*.bin"):
        yield f"{path.parent.name}/{path.name}", np.fromfile(path, np.uint8)


def _thinned(pairs: Sequence[Pair]) -> list[Pair]:
    """Keep the matches of the features that most photos share, and some of every pair's."""
    matched: dict[int, list[Ints]] = {}
    for pair in pairs:
        matched.setdefault(pair.first, []).append(pair.matches[:, 0])
        matched.setdefault(pair.second, []).append(pair.matches[:, 1])
    # Features are numbered evenly across the photo, so the lowest numbers are well spread.
    last = {n: np.unique(np.concatenate(each))[:_TIES_A_VIEW][-1] for n, each in matched.items()}
    thinned = []
    for pair in pairs:
        is_kept = np.logical_and.reduce(pair.matches <= (last[pair.first], last[pair.second]), 1)
        is_kept[np.argsort(pair.matches.max(axis=1))[:_TIES_A_PAIR]] = True
        thinned.append(replace(pair, matches=pair.matches[is_kept]))
    return thinned


def _write_ties(
    database: pycolmap.Database,
    photos: Sequence[Photo],
    numbers: Sequence[int],
    pairs: Sequence[Pair],
    workspace: Workspace,
) -> None:
    """COLMAP's thresholds are in pixels, so it is given the pixels in which features were found."""
    camera_ids: dict[object, int] = {}
    for number in numbers:
        photo = photos[number]
        size = np.divide(photo.size, reduction(photo))
        if photo.lens_key not in camera_ids:
            focal_px = photo.focal_px.value / reduction(photo)
            camera = Lens.of("RADIAL", np.ceil(size).astype(int).tolist(), focal_px, 0, 0).camera
            camera.principal_point_x, camera.principal_point_y = size / 2
            camera.has_prior_focal_length = True
            camera_ids[photo.lens_key] = database.write_camera(camera)
        image = pycolmap.Image(
            name=str(number), camera_id=camera_ids[photo.lens_key], image_id=number + 1
        )
        database.write_image(image, use_image_id=True)
        xy = features_of(photo, workspace)["xy"] / reduction(photo)
        database.write_keypoints(number + 1, xy.astype(np.float32))
    for pair in pairs:
        geometry = pycolmap.TwoViewGeometry(
            config=pycolmap.TwoViewGeometryConfiguration.CALIBRATED,
            inlier_matches=pair.matches.astype(np.uint32),
        )
        database.write_two_view_geometry(pair.first + 1, pair.second + 1, geometry)
