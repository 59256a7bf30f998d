"""What holds for every op: gradients, independence of items, odd inputs, devices and errors."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tests.ops.patterns import smooth
from vvtorch import ops
from vvtorch.ops.resample import resample

H, W = 9, 12


def image(n):
    return smooth(3, 2, H, W, sigma=1, spread=0.2)[:n] + 0.5


def flow(n):
    return smooth(3, 2, H, W, sigma=3, spread=0.6)[:n]


def points(n):
    return torch.rand(n, 5, 2) * 8


def segments(n):
    return torch.rand(n, 3, 2, 2) * 8


def vectors(n):
    return torch.randn(n, 7)


def fixed(*shape):
    """An argument that the whole batch shares."""
    return lambda _: torch.rand(*shape) + 0.5


def large(n):
    return torch.rand(n, 1, 3, 100)


def mask(x):
    return x.detach()[..., :1, :, :] > 0.3


# Each op, and makers of its arguments for a batch of n. The first argument always has the batch axis.
CASES = {
    "sample": (lambda x, p: ops.sample(x, p + 3), image, flow),
    "blur": (lambda x: ops.blur(x, 1.0, (5, 7)), image),
    "bwarp": (lambda x, f: ops.bwarp(x, f, mask(x)), image, flow),
    "fwarp": (lambda f, x: ops.fwarp(x, f, mask(x), depth=x[:, :1]), flow, image),
    "invert_flow": (ops.invert_flow, flow),
    "concat_flows": (ops.concat_flows, flow, flow),
    "bicubic": (lambda x, f: ops.bwarp(x, f, mask(x), mode="bicubic"), image, flow),
    "splat": (lambda f, x, w: ops.splat(x, f, w[:, :1]), flow, image, flow),
    "resize_flow": (lambda f: ops.resize_flow(f, (5, 20)), flow),
    "optical_flow": (ops.optical_flow, image, image),
    "optical_flow_guided": (lambda a, b, f: ops.optical_flow(a, b, initial=f, mask=mask(a)), image, image, flow),
    "flow_from_segments": (lambda a, b: ops.flow_from_segments(a, b, (H, W)), segments, segments),
    "flow_from_points": (lambda a, b: ops.flow_from_points(a, b, (H, W), smoothing=0.01), points, points),
    "spline_weights": (lambda a, b: ops.spline_weights(a, b, smoothing=0.01), points, points),
    "fit_similarity": (lambda a, b, w: ops.fit_similarity(a, b, w), points, points, fixed(5)),
    "fit_affine": (lambda a, b, w: ops.fit_affine(a, b, w), points, points, fixed(5)),
    "flow_from_transform": (lambda t: ops.flow_from_transform(t[:, :3].mT, (H, W)), points),
    "transfer": (ops.transfer, vectors, fixed(4, 7), fixed(4, 3)),
    "ridge_and_rank": (lambda x, y: ops.coefficients(x, y, ridge=0.1, rank=2), vectors, fixed(4, 7)),
    "weighted": (lambda x, w, y: ops.coefficients(x, y, weights=w.exp()), vectors, vectors, fixed(4, 7)),
    "leave_one_out": (lambda x, y: x[:, :4, None] * ops.leave_one_out(y), vectors, fixed(4, 7)),
    "correlate": (ops.correlate, image, fixed(3, 2, H, W)),
    "correlate_masked": (lambda a, b: ops.correlate(a, b, probe_mask=mask(a), shift=1), image, fixed(3, 2, H, W)),
    "local_correlation": (lambda a, b: ops.local_correlation(a, b, 1.5), image, image),
    "gabor": (lambda x, w, o, s: ops.gabor(x, 4 * w, o, 2 * s), image, fixed(2), fixed(2), fixed(2)),
    "gabor_large": (lambda x, w, o: ops.gabor(x, 4 * w, o), large, fixed(2), fixed(2)),
    "gabor_at": (
        lambda i, w, o, x, y: ops.gabor_at(i, 4 * w, o, 5 * x, 5 * y),
        image,
        fixed(2),
        fixed(2),
        fixed(3),
        fixed(2, 4),
    ),
    "gaussian_rbf": (lambda x, c, w: ops.gaussian_rbf(x, c, 3 * w), vectors, fixed(3, 7), fixed(3)),
}


class Case:
    def __init__(self, op, *makers):
        self.op, self.makers = op, makers

    def arguments(self, n=3):
        return [make(n) for make in self.makers]

    def item(self, arguments, index):
        return [a if make.__name__ == "<lambda>" else a[index] for a, make in zip(arguments, self.makers, strict=True)]

    def __call__(self, *arguments):
        result = self.op(*arguments)
        result = result[0] if isinstance(result, tuple) else result
        return torch.view_as_real(result) if result.is_complex() else result


@pytest.fixture(params=CASES)
def case(request):
    return Case(*CASES[request.param])


def test_gradcheck(case, device):
    arguments = [a.double().requires_grad_() for a in case.arguments(2)]
    assert case(*arguments).dtype == torch.float64
    assert torch.autograd.gradcheck(case, arguments, fast_mode=True, nondet_tol=1e-9)


@pytest.mark.parametrize("value", [0.0, 0.5])
def test_gradients_are_finite_on_degenerate_input(case, device, value):
    """Flat images, zero flow, segments of no length, coincident points and duplicate prototypes."""
    arguments = case.arguments(2)
    arguments = [torch.full_like(a, value if a.ndim > 1 else 1.0).requires_grad_() for a in arguments]
    if case.op is CASES["leave_one_out"][0] and value == 0:
        arguments[1] = torch.ones(4, 7, requires_grad=True)
    result = case(*arguments)
    gradients = torch.autograd.grad(result, arguments, torch.randn_like(result), allow_unused=True)
    assert result.isfinite().all()
    assert all(gradient.isfinite().all() for gradient in gradients if gradient is not None)


@pytest.mark.parametrize("op", [ops.fit_affine, ops.fit_similarity, lambda a, b: ops.flow_from_points(a, b, (H, W))])
def test_gradients_are_finite_on_collinear_points(op, device):
    line, target = (torch.arange(5.0)[:, None] * torch.tensor([1.0, 2])).requires_grad_(), points(1).requires_grad_()
    result = op(line, target)
    assert result.abs().max() < 100
    assert all(g.isfinite().all() for g in torch.autograd.grad(result.square().sum(), (line, target)))


def test_an_item_does_not_depend_on_its_batch_even_beside_nan(case, device):
    arguments = case.arguments()
    alone = case(*case.item(arguments, slice(1, 2)))
    arguments[0][0], arguments[0][2] = torch.nan, torch.inf
    assert_close(case(*arguments)[1:2], alone, atol=1e-4, rtol=1e-4)


def test_an_empty_batch(case, device):
    assert case(*case.arguments(0)).shape == (0, *case(*case.arguments(1)).shape[1:])


def test_strides_do_not_matter(case, device):
    arguments = case.arguments()
    scattered = [torch.stack([a, a], -1)[..., 0] for a in arguments]
    assert_close(case(*scattered), case(*arguments), atol=1e-4, rtol=1e-4)


def test_autocast_costs_no_precision(case, device):
    arguments = case.arguments()
    with torch.autocast(device.type, torch.bfloat16):
        result = case(*arguments)
    assert_close(result, case(*arguments))


def test_half_precision_inputs(case, device):
    arguments = [a.bfloat16() for a in case.arguments()]
    result, expected = case(*arguments), case(*(a.float() for a in arguments))
    assert result.dtype == (torch.float32 if result.shape[-1] == 2 and result.ndim == 6 else torch.bfloat16)
    assert (result - expected).abs().mean() < 0.03 * expected.abs().mean()


def test_tensors_are_made_on_the_inputs_device(case):
    arguments = case.arguments()
    expected = case(*arguments)
    with torch.device("meta"):  # Anything made without a device now lands where it cannot be used.
        assert_close(case(*arguments), expected)
    on_meta = case(*(a.to("meta") for a in arguments))
    assert on_meta.is_meta and on_meta.shape == expected.shape


def test_compile(case, device):
    torch.compiler.reset()
    arguments = case.arguments()
    assert_close(torch.compile(case.__call__, backend="eager")(*arguments), case(*arguments))


def test_integers_are_refused(case):
    first, *rest = case.arguments()
    if case.op is not CASES["leave_one_out"][0]:
        with pytest.raises(TypeError, match="expected a floating-point tensor"):
            case(first.long(), *rest)


def test_the_work_does_not_grow_with_a_small_batch(case):
    """No Python loop over items."""

    class Count(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.calls += 1
            return op(*args, **(kwargs or {}))

    counts, arguments = [], case.arguments()
    case(*arguments)
    for index in ([0, 1, 2], [0, 1, 2] * 8):
        with Count() as count:
            case(*case.item(arguments, index))
        counts.append(count.calls)
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ops.bwarp(image(1), flow(1).permute(0, 2, 3, 1)),
            r"flow has shape \(1, 9, 12, 2\); expected \(\.\.\., 2, H, W\)",
        ),
        (lambda: ops.fwarp(image(1)[..., :5], flow(1)), r"expected it to end in \(9, 5\), like image"),
        (lambda: ops.bwarp(image(2), flow(3)), "expected them to broadcast"),
        (lambda: ops.bwarp(image(1), flow(1), image(1)[:, :1]), "valid has dtype torch.float32; expected torch.bool"),
        (lambda: ops.optical_flow(torch.rand(8, 8), torch.rand(8, 8)), r"expected \(\.\.\., C, H, W\)"),
        (lambda: ops.optical_flow(image(1), image(1), quality="best"), "expected one of 'fast'"),
        (lambda: ops.optical_flow(image(1), image(1), chunk=0), "expected at least 1"),
        (lambda: ops.bwarp(image(1), flow(1), mode="linear"), "mode is 'linear'; expected one of 'bilinear'"),
        (lambda: ops.splat(image(1), flow(1), flow(1)[:, :1], mode="sum"), "expected no weight"),
        (lambda: ops.resize_flow(flow(1), (0, 4)), r"size is \(0, 4\); expected \(height, width\)"),
        (lambda: ops.fit_homography(points(1)[:, :3], points(1)[:, :3]), "expected at least 4"),
        (lambda: ops.transfer(vectors(1), vectors(3), vectors(4)), "virtual has 4 prototypes; expected 3"),
        (lambda: ops.correlate(image(1), image(1), shift=9), "expected from 0 to 8"),
        (lambda: ops.gabor(image(1), torch.ones(2), torch.ones(3)), "like wavelength"),
        (lambda: ops.gabor(image(1).numpy(), torch.ones(2), torch.ones(2)), "image is a ndarray; expected a tensor"),
    ],
)
def test_errors_say_what_was_expected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_inference_mode_does_not_spoil_a_later_backward_pass():
    with torch.inference_mode():
        ops.blur(torch.rand(1, 13, 17), 1.23)
    x = torch.rand(1, 13, 17, requires_grad=True)
    assert torch.autograd.grad(ops.blur(x, 1.23).sum(), x)[0].sum().item() == pytest.approx(13 * 17)


def test_autocast_does_not_spoil_a_later_call():
    x = torch.rand(1, 7, 11)
    with torch.autocast("cpu"):
        resample(x, (13, 19), 0)
    assert_close(resample(x, (13, 19), 0), torch.nn.functional.interpolate(x[None], (13, 19), mode="bilinear")[0])


def test_a_size_may_be_a_list():
    x = image(1)
    assert_close(ops.blur(x, 1.0, [5, 7]), ops.blur(x, 1.0, (5, 7)))
