"""Each module against its formula, written out slowly."""

import itertools
import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from detection.layers.convolution import SPPF, Conv, RepConv
from detection.layers.dyhead import DyHeadBlock, DyReLU
from detection.layers.fem import FEM
from detection.layers.fusion import SDI, WeightedSum
from detection.layers.gates import ChannelGate, SpatialGate
from detection.layers.mdcaf import MDCAF, AxialAttention, stage_similarity
from detection.layers.sampling import DCNv4, DeformableTaps, DySample


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def scrambled(module, spread=0.3):
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if "running_var" in name else tensor.normal_(0, spread)
    return module.eval()


def bilinear(maps, x, y):
    """Read (channels, H, W) maps at one position, with zeros outside."""
    total = torch.zeros(len(maps))
    for row, column in itertools.product((math.floor(y), math.floor(y) + 1), (math.floor(x), math.floor(x) + 1)):
        if 0 <= row < maps.shape[1] and 0 <= column < maps.shape[2]:
            total += maps[:, row, column] * (1 - abs(x - column)) * (1 - abs(y - row))
    return total


def pooled(x):
    return x.mean((2, 3), keepdim=True)


def hard_sigmoid(x):
    return ((x + 3) / 6).clamp(0, 1)


@pytest.mark.parametrize(
    "block", [Conv(8, 8, 3), Conv(8, 8, 5, 2, groups=8), RepConv(8, 16, 2), RepConv(8, 8, shortcut=True)]
)
def test_a_folded_block_computes_the_same(block):
    x = torch.randn(2, 8, 6, 10)
    assert_close(scrambled(block).folded()(x), block(x))


def test_sppf_pools_over_5_9_and_13_cells():
    block, x = scrambled(SPPF(8)), torch.randn(1, 8, 15, 17)
    pools = [F.max_pool2d(block.reduce(x), side, 1, side // 2) for side in (1, 5, 9, 13)]
    assert_close(block(x), block.merge(torch.cat(pools, 1)))


def test_dysample_without_offsets_is_bilinear_upsampling():
    layer, x = DySample(8), torch.randn(2, 8, 3, 5)
    layer.offsets.weight.zero_()
    assert_close(layer(x), F.interpolate(x, scale_factor=2, mode="bilinear"))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_dysample_follows_its_formula(layout):
    layer, x = scrambled(DySample(8), 1.0), torch.randn(2, 8, 2, 3).contiguous(memory_format=layout)
    offsets, expected = layer.offsets(x).reshape(2, 2, 4, 2, 2, 2, 3), torch.empty(2, 8, 4, 6)
    for image, group, row, column in itertools.product(*map(range, (2, 4, 4, 6))):
        dx, dy = 0.25 * offsets[image, :, group, row % 2, column % 2, row // 2, column // 2]
        at_x = (column // 2 + (column % 2 - 0.5) / 2 + dx).clamp(0, 2)
        at_y = (row // 2 + (row % 2 - 0.5) / 2 + dy).clamp(0, 1)
        channels = slice(2 * group, 2 * group + 2)
        expected[image, channels, row, column] = bilinear(x[image, channels], at_x, at_y)
    assert_close(layer(x), expected)


def test_dcnv4_follows_its_formula():
    layer, taps, x = scrambled(DCNv4(8, 4)), scrambled(DeformableTaps(8, 2)), torch.randn(2, 8, 3, 4)
    values, predicted, summed = layer.value(x), taps.offsets(x).reshape(2, 2, 27, 3, 4), torch.zeros(2, 4, 3, 4)
    for image, group, row, column in itertools.product(*map(range, (2, 2, 3, 4))):
        own, channels = predicted[image, group, :, row, column].tolist(), slice(2 * group, 2 * group + 2)
        for k, (dx, dy) in enumerate(itertools.product((-1, 0, 1), repeat=2)):
            sample = bilinear(values[image, channels], column + dx + own[2 * k], row + dy + own[2 * k + 1])
            summed[image, channels, row, column] += own[18 + k] * sample
    assert_close(layer(x, taps(x)), layer.output(summed))


def test_dcnv4_starts_as_a_3x3_mean():
    layer, x = DCNv4(8, 4), torch.randn(1, 8, 5, 6)
    assert_close(layer(x, DeformableTaps(8, 2)(x)), layer.output(F.avg_pool2d(layer.value(x), 3, 1, 1)))


def test_the_gates_follow_their_formulas():
    channel, spatial, x = scrambled(ChannelGate(32)), scrambled(SpatialGate()), torch.randn(2, 32, 4, 9)
    assert_close(channel(x), x * (channel.gate(pooled(x)) + channel.gate(x.amax((2, 3), keepdim=True))).sigmoid())
    summary = F.pad(torch.stack([x.max(1).values, x.sum(1) / 32], 1), (3, 3, 3, 3))
    for row, column in itertools.product(range(4), range(9)):
        logit = (summary[..., row : row + 7, column : column + 7] * spatial.gate.weight).sum((1, 2, 3))
        assert_close(spatial(x)[..., row, column], x[..., row, column] * logit.sigmoid()[:, None])


def test_the_weighted_sum_ignores_a_negative_share():
    layer, (a, b, c) = WeightedSum(3), torch.randn(3, 1, 4, 2, 3)
    layer.shares[:] = torch.tensor([1.0, -2.0, 3.0])
    assert_close(layer([a, b, c]), (a + 3 * c) / 4.0001)


def test_sdi_multiplies_its_smoothed_inputs():
    layer, inputs = scrambled(SDI(3, 4)), torch.randn(3, 2, 4, 3, 5)
    product = torch.ones(2, 4, 3, 5)
    for smooth, x in zip(layer.smooth, inputs, strict=True):
        windows = F.unfold(x, 3, padding=1).view(2, 4, 9, 3, 5)
        product *= (windows * smooth.weight.view(4, 9, 1, 1)).sum(2) + smooth.bias.view(4, 1, 1)
    assert_close(layer(list(inputs)), layer.norm(product))


def test_dyrelu_is_a_relu_when_its_gate_says_nothing():
    layer, x = DyReLU(8), torch.randn(2, 8, 3, 3)
    for tensor in layer.parameters():
        tensor.zero_()
    assert_close(layer(x), x.relu())


@pytest.mark.parametrize("dcn", [True, False])
def test_a_dyhead_block_follows_its_formula(dcn):
    block = scrambled(DyHeadBlock(16, dcn))
    fine, middle, coarse = (torch.randn(2, 16, 2 * size, 3 * size) for size in (4, 2, 1))
    taps = block.taps(middle) if dcn else None
    branches = [
        block.finer(fine.view(2, 16, 4, 2, 6, 2).mean((3, 5)), taps),
        block.same(middle, taps),
        block.coarser(coarse.repeat_interleave(2, 2).repeat_interleave(2, 3), taps),
    ]
    z = sum(y * hard_sigmoid(block.level_gate(pooled(y)).relu()) for y in branches) / 3
    p1, p2, p3, p4 = (hard_sigmoid(block.task.gate(pooled(z))) - 0.5).split(16, 1)
    assert_close(block([fine, middle, coarse])[1], middle + torch.max((1 + 2 * p1) * z + p2, 2 * p3 * z + p4))


def test_axial_attention_is_full_attention_masked_to_rows_then_columns():
    layer, x = scrambled(AxialAttention(8)), torch.randn(2, 8, 3, 5)
    expected, cells = x, torch.arange(15)
    for project, output, line in zip(layer.project, layer.output, (cells // 5, cells % 5), strict=True):
        queries, keys, values = project(expected).view(2, 3, 2, 2, 15).mT.unbind(1)
        attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=line[:, None] == line)
        expected = expected + output(attended.mT.reshape(2, 4, 3, 5))
    assert_close(layer(x), expected)


def test_mdcaf_follows_its_formula():
    layer = scrambled(MDCAF(16, channel=True, spatial=True, axial=True, enhancer=True))
    (channel, spatial, axial), x = layer.stages, torch.randn(2, 16, 3, 5)
    by_channel = x * channel.gate[2](F.gelu(channel.gate[0](pooled(x)))).sigmoid() + x
    attended = axial(spatial(by_channel))
    down, middle, up = layer.enhancer.bottleneck
    enhanced = attended + attended * up(middle(down(attended)))
    normal = (enhanced - enhanced.mean(1, True)) / (enhanced.var(1, correction=0, keepdim=True) + 1e-5).sqrt()
    refined, states = layer(x)
    assert_close(refined, normal * layer.norm.weight.view(-1, 1, 1) + layer.norm.bias.view(-1, 1, 1))
    assert_close(states, [x, by_channel, spatial(by_channel), attended])


@pytest.mark.parametrize(("second", "expected"), [((50.0, 0.0), 1.0), ((0.0, 1.0), 0.5), ((-1.0, 0.0), 0.0)])
def test_stage_similarity_is_bounded_and_falls_as_stages_part(second, expected):
    states = [torch.tensor(vector).view(1, 2, 1, 1).expand(1, 2, 3, 3) for vector in ((1.0, 0.0), second)]
    assert stage_similarity(states) == pytest.approx(expected)


def test_fem_joins_each_levels_pooled_branch():
    layer, levels = scrambled(FEM([4, 8])), [torch.randn(2, 4, 8, 12), torch.randn(2, 8, 4, 6)]
    assert_close(layer(levels), torch.cat([pooled(layer.branches[i](levels[i])) for i in range(2)], 1))
