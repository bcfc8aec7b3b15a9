"""The functions of scikit-image that are compiled or that branch on their data."""

from typing import Any

import numpy as np

from shapeguard.adapters.numpy.operands import Array, Raw, fresh_size, refuse_unless
from shapeguard.adapters.numpy.rules.axes import broadcast
from shapeguard.adapters.scipy.axes import rotated_box
from shapeguard.adapters.scipy.table import rules_of, traced_into
from shapeguard.inputs import Shape
from shapeguard.ops.axes import same_shape
from shapeguard.ops.sizes import assume, greater, need


def _in_range(tiny: np.ndarray) -> np.ndarray:
    return tiny / (2 * tiny.max()) if tiny.dtype.kind == "f" else tiny


_SUBPACKAGES = "exposure feature filters morphology restoration segmentation transform"
exposure, feature, filters, morphology, restoration, segmentation, transform = (
    rules_of(f"skimage.{name}", otherwise=traced_into, tiny={"image": _in_range})
    for name in _SUBPACKAGES.split()
)
_RESAMPLING = "order mode cval clip preserve_range anti_aliasing"


def _plane(image: Array, channel_axis: int | None = None) -> Shape:
    """The rows and columns of an image that is grey, or that has its colours last."""
    refuse_unless(channel_axis in (None, -1, 2), "channels that are not last")
    refuse_unless(image.ndim == 2 + (channel_axis is not None), "a volume")
    refuse_unless(channel_axis is None or bool(image.shape[2] == 3), "other channels than three")
    assume("the image has no NaN or infinity", unless=image.dtype.kind != "f")
    return image.shape[:2]


def _plane_of_any(image: Array) -> Shape:
    return _plane(image, -1 if image.ndim == 3 else None)


@feature("canny", ignores="sigma low_threshold high_threshold use_quantiles mode cval")
@feature("local_binary_pattern", ignores="P R method")
@filters("apply_hysteresis_threshold", ignores="low high")
@morphology("skeletonize convex_hull_image")
@morphology("local_maxima local_minima h_maxima h_minima", ignores="h connectivity")
@segmentation("chan_vese", ignores="mu lambda1 lambda2 tol max_num_iter dt")
def _grey(image: Array) -> Shape:
    return _plane(image)


@feature("corner_fast", ignores="n threshold")
def _corners(image: Array) -> Shape:
    for size in _plane(image):
        need(size >= 2, "the image must have two axes once it is squeezed")
    return image.shape


@morphology("area_opening area_closing", ignores="area_threshold connectivity")
@morphology("diameter_opening diameter_closing", ignores="diameter_threshold connectivity")
def _by_components(image: Array) -> Shape:
    refuse_unless(all(size >= 3 for size in _plane(image)), "an image with no inner pixel")
    return image.shape


@morphology("reconstruction", ignores="method", tiny={"seed": _in_range, "mask": _in_range})
def _reconstruction(seed: Array, mask: Array) -> Shape:
    assume("the seed is on its side of the mask")
    return same_shape(_plane(seed), mask.shape)


@feature("graycomatrix", ignores="symmetric normed", tiny={"image": np.zeros_like})
def _co_occurrences(image: Array, distances: Any, angles: Any, levels: int | None = None) -> Shape:
    _plane(image)
    assume("each value of the image is less than `levels`", unless=levels is None)
    return levels or 256, levels or 256, len(distances), len(angles)


@transform("hough_circle", ignores="normalize")
def _hough_circle(image: Array, radius: Any) -> Shape:
    return np.size(radius), *_plane(image)


@restoration("denoise_tv_chambolle", ignores="weight eps max_num_iter")
def _filtered(image: Array, channel_axis: int | None = None) -> Shape:
    _plane(image, channel_axis)
    return image.shape


@restoration("denoise_nl_means", ignores="patch_size patch_distance h fast_mode sigma")
@restoration("denoise_bilateral", ignores="sigma_color sigma_spatial mode")
@restoration("denoise_tv_bregman", ignores="weight max_num_iter eps isotropic")
def _squeezed(image: Array, channel_axis: int | None = None) -> Shape:
    refuse_unless(all(size > 1 for size in _plane(image, channel_axis)), "a rank that may be lost")
    return image.shape


@exposure("equalize_adapthist", ignores="clip_limit nbins")
def _equalized(image: Array) -> Shape:
    assume("the image is not negative, and is at most 1 if it is of floats")
    _plane_of_any(image)
    return image.shape


@filters("threshold_triangle threshold_li", ignores="nbins tolerance")
def _threshold(image: Array) -> Shape:
    _plane(image)
    return ()


@feature(
    "peak_local_max corner_peaks", ignores="min_distance threshold_abs threshold_rel num_peaks"
)
def _peaks(image: Array) -> Shape:
    rows, columns = _plane(image)
    return fresh_size(0, rows * columns), 2


@morphology("remove_small_objects", ignores="min_size max_size connectivity")
@morphology("remove_small_holes", ignores="area_threshold max_size connectivity")
def _without_small(ar: Array) -> Shape:
    assume("no label is negative", unless=ar.dtype.kind != "i")
    return _plane(ar)


@segmentation("clear_border")
def _clear_border(labels: Array) -> Shape:
    return _plane(labels)


@segmentation("slic", ignores="n_segments compactness max_num_iter sigma start_label")
@segmentation("felzenszwalb", ignores="scale sigma min_size")
@segmentation("quickshift", ignores="ratio kernel_size max_dist sigma")
def _superpixels(image: Array, channel_axis: int | None = -1) -> Shape:
    return _plane(image, channel_axis)


@segmentation("watershed", ignores="connectivity compactness watershed_line")
def _watershed(image: Array, markers: Array | None = None, mask: Array | None = None) -> Shape:
    refuse_unless(markers is None or markers.ndim > 0, "a number of markers")
    sides = same_shape(_plane(image), (mask or image).shape)
    return sides if markers is None else same_shape(sides, broadcast(markers, mask))


@transform("resize", ignores=_RESAMPLING)
def _resize(image: Array, output_shape: Shape) -> Shape:
    _plane_of_any(image)
    refuse_unless(len(output_shape) == 2, "other channels")
    for size in output_shape:
        need(size > 0, "the result must not be empty")
    return *output_shape, *image.shape[2:]


@transform("rescale", ignores=_RESAMPLING)
def _rescale(image: Array, scale: float, channel_axis: int | None = None) -> Shape:
    refuse_unless(type(scale) in (int, float), "a scale for each axis")
    sides = (greater(round(size * scale), 1) for size in _plane(image, channel_axis))
    return *sides, *image.shape[2:]


@transform("rotate", ignores=_RESAMPLING)
def _rotate(image: Array, angle: Raw, resize: bool = False) -> Shape:
    rows, columns = _plane_of_any(image)
    if not resize:
        return image.shape
    sides = rotated_box(rows - 1, columns - 1, angle)
    if angle % 90:
        is_sure = angle % 30 or (rows > 1) & (columns > 1)
        refuse_unless(bool(is_sure), "a line, whose size rounding errors decide")
        sides = round(sides[0]), round(sides[1])
    return sides[0] + 1, sides[1] + 1, *image.shape[2:]
