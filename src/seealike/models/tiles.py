"""Triton kernels for frozen convolutions and max pooling, on half-precision NHWC tensors.

A GPU spends most of a synthesis step moving activations, so each is written once and read once.
All that the way back keeps of a ReLU is one bit a unit, and of a pooling window one byte. No
kernel depends on the batch size, and every sum has a fixed order.
"""

# mypy: ignore-errors

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr


@triton.jit(do_not_specialize=["rows"])
def _convolve(
    inputs, weight, bias, plus, gate, outputs, signs, rows,
    H: constexpr, W: constexpr, C: constexpr, K: constexpr, R: constexpr, S: constexpr,
    P: constexpr, Q: constexpr, STRIDE: constexpr, TOP: constexpr, LEFT: constexpr,
    OUT_H: constexpr, OUT_W: constexpr, SPREAD: constexpr, DOWN: constexpr, ACROSS: constexpr,
    RELU: constexpr, BM: constexpr, BN: constexpr, BK: constexpr,
):  # fmt: skip
    """A matrix product of BM positions by BN output channels, whose rows are gathered windows.

    The inputs are H x W x C, the weight is K x R x S x C, and each image has P x Q positions.
    """
    tiles: constexpr = (K + BN - 1) // BN
    depth: constexpr = R * S * C
    m = tl.program_id(0) // tiles * BM + tl.arange(0, BM)
    tile = tl.program_id(0) % tiles
    n = tile * BN + tl.arange(0, BN)
    image, p, q = (m // (P * Q)).to(tl.int64), m // Q % P, m % Q
    top, left = p * STRIDE - TOP, q * STRIDE - LEFT
    live = (m < rows)[:, None]

    total = tl.zeros((BM, BN), tl.float32)
    if depth > 0:
        pointwise: constexpr = R * S * STRIDE == 1 and (H == P and W == Q)
        corner = m.to(tl.int64) if pointwise else (image * H + top) * W + left
        windows = inputs + corner[:, None] * C
        filters = weight + (n % K)[None, :] * depth
        for first in range(0, depth, BK):
            k = first + tl.arange(0, BK)
            if C % BK == 0:  # the whole slice lies in one tap
                r, s = first // C // S, first // C % S
            else:
                r, s = (k // C // S)[None, :], (k // C % S)[None, :]
            inside = live
            if not pointwise:
                h, w = top[:, None] + r, left[:, None] + s
                inside &= (h >= 0) & (h < H) & (w >= 0) & (w < W)
            if depth % BK == 0:
                taps = tl.load(filters + k[:, None])
            else:
                inside &= (k < depth)[None, :]
                taps = tl.load(filters + k[:, None], (k < depth)[:, None], 0.0)
            values = tl.load(windows + r * ((W - S) * C) + k[None, :], inside, 0.0)
            total = tl.dot(values, taps, total)

    place = m.to(tl.int64)
    if SPREAD > 1:
        place = (image * OUT_H + p * SPREAD + DOWN) * OUT_W + q * SPREAD + ACROSS
    at, wanted = place[:, None] * K + n[None, :], live & (n < K)[None, :]
    if bias is not None:
        total += tl.load(bias + n % K)[None, :].to(tl.float32)
    total = total.to(outputs.dtype.element_ty)
    if plus is not None:
        total += tl.load(plus + at, wanted, 0.0)
    if RELU:
        total = tl.where(total < 0, 0.0, total)
    if gate is not None or signs is not None:
        byte, width = tile * (BN // 8) + tl.arange(0, BN // 8), K // 8
        bytes_at, held = place[:, None] * width + byte[None, :], live & (byte < width)[None, :]
        bit = (1 << tl.arange(0, 8))[None, None, :]
        if gate is not None:
            packed = tl.load(gate + bytes_at, held, 0).to(tl.int32)[:, :, None]
            total = tl.where((packed & bit).reshape(BM, BN) != 0, total, 0.0)
        else:
            bits = tl.sum(tl.where(total.reshape(BM, BN // 8, 8) > 0, bit, 0), 2)
            tl.store(signs + bytes_at, bits.to(tl.uint8), held)
    tl.store(outputs + at, total.to(outputs.dtype.element_ty), wanted)


def _tile(depth: int, channels: int, summed: bool) -> dict[str, int]:
    """Sizes near the fastest of ten for each layer of ResNet-50, on an H200.

    A layer with little to multiply waits for memory, which many small tiles hide best.
    """
    rows = 128 if depth >= 256 and not summed else 64
    columns = min(128 if depth > 64 else 64, max(16, triton.next_power_of_2(channels)))
    warps = 8 if rows == columns == 128 else 4
    return {"BM": rows, "BN": columns, "BK": 64, "num_warps": warps, "num_stages": 3}


def convolve(
    inputs: Tensor,
    weight: Tensor,
    outputs: Tensor,
    corner: tuple[int, int],
    stride: int = 1,
    phase: tuple[int, int, int] = (1, 0, 0),
    bias: Tensor | None = None,
    plus: Tensor | None = None,
    relu: bool = False,
    signs: Tensor | None = None,
    gate: Tensor | None = None,
) -> None:
    """Fill `outputs[:, down::spread, across::spread]`, where `phase` is (spread, down, across).

    `corner` is the padding above and to the left. `signs` is filled with where the result is
    positive, and a `gate` of such signs zeroes the result elsewhere.
    """
    spread, down, across = phase
    batch, height, width, channels = outputs[:, down::spread, across::spread].shape
    rows, tile = batch * height * width, _tile(weight[0].numel(), channels, plus is not None)
    grid = (triton.cdiv(rows, tile["BM"]) * triton.cdiv(channels, tile["BN"]),)
    _convolve[grid](
        inputs, weight, bias, plus, gate, outputs, signs, rows,
        *inputs.shape[1:], *weight.shape[:3], height, width, stride, *corner,
        *outputs.shape[1:3], *phase, relu, **tile,
    )  # fmt: skip


@triton.jit(do_not_specialize=["rows"])
def _pool(
    large, small, winners, rows,
    H: constexpr, W: constexpr, C: constexpr, P: constexpr, Q: constexpr, SIZE: constexpr,
    STRIDE: constexpr, PAD: constexpr, GATED: constexpr, BM: constexpr, BN: constexpr,
):  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    image, live = (m // (P * Q)).to(tl.int64), (m < rows) & (c < C)
    best, winner = tl.full((BM, BN), -float("inf"), tl.float32), tl.zeros((BM, BN), tl.int32)
    for tap in tl.static_range(SIZE * SIZE):
        h, w = m // Q % P * STRIDE - PAD + tap // SIZE, m % Q * STRIDE - PAD + tap % SIZE
        inside = live & (h >= 0) & (h < H) & (w >= 0) & (w < W)
        value = tl.load(large + ((image * H + h) * W + w) * C + c, inside, -float("inf"))
        winner = tl.where(value > best, tap, winner)
        best = tl.maximum(best, value.to(tl.float32), tl.PropagateNan.ALL)
    if GATED:
        winner = tl.where(best > 0, winner, SIZE * SIZE)
    tl.store(small + m.to(tl.int64) * C + c, best.to(small.dtype.element_ty), live)
    tl.store(winners + m.to(tl.int64) * C + c, winner.to(tl.uint8), live)


@triton.jit(do_not_specialize=["rows"])
def _unpool(
    large, small, winners, rows,
    H: constexpr, W: constexpr, C: constexpr, P: constexpr, Q: constexpr, SIZE: constexpr,
    STRIDE: constexpr, PAD: constexpr, GATED: constexpr, BM: constexpr, BN: constexpr,
):  # fmt: skip
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    c = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    image, live = (m // (H * W)).to(tl.int64), (m < rows) & (c < C)
    h, w = m // W % H + PAD, m % W + PAD
    reach: constexpr = (SIZE + STRIDE - 1) // STRIDE  # windows that can hold one position, each way
    total = tl.zeros((BM, BN), tl.float32)
    for window in tl.static_range(reach * reach):
        p, q = h // STRIDE - window // reach, w // STRIDE - window % reach
        r, s = h - p * STRIDE, w - q * STRIDE
        inside = live & (p >= 0) & (p < P) & (q >= 0) & (q < Q) & (r < SIZE) & (s < SIZE)
        at = ((image * P + p) * Q + q) * C + c
        won = tl.load(winners + at, inside, 0) == r * SIZE + s
        total += tl.where(won, tl.load(small + at, inside, 0.0).to(tl.float32), 0.0)
    tl.store(large + m.to(tl.int64) * C + c, total.to(large.dtype.element_ty), live)


def pool(
    large: Tensor, small: Tensor, winners: Tensor, window: list[int], gated: bool, back: bool
) -> None:
    """Fill `small` and `winners` from `large` or, going `back`, the other way.

    `window` is the size, stride and padding. If `gated`, a maximum of 0 or less has no winner.
    """
    rows = (large if back else small).shape[:3].numel()
    grid = (triton.cdiv(rows, 32), triton.cdiv(large.shape[3], 64))
    (_unpool if back else _pool)[grid](
        large, small, winners, rows, *large.shape[1:], *small.shape[1:3], *window, gated, 32, 64
    )
