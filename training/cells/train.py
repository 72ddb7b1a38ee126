"""Fit the cell network to generated scenes, and write it into the package.

    python training/cells/train.py CHECKPOINT [--steps N] [--rate R] [--first-scene N] [--export]

It needs PyTorch and onnx, which users do not. The default run takes about half an hour on one core. A checkpoint that
exists is continued. After --export, run fit.py.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scenes import SIZE, scene
from torch import nn
from torch.nn import functional

from napari_kconvex.models.cells.network.examples import LOSS_WEIGHTS, border_map, clicks, half_widths, seeded_share
from napari_kconvex.models.cells.network.inputs import bands, exposure, seed_bands
from napari_kconvex.models.cells.network.maps import GRAPH, MAPS, WEIGHTS

WIDTHS = (32, 48, 64, 96)
EXTRA = 3
"""Outputs that only guide the training: the size of the cell, and the direction to its centre."""
BATCH, POOL = 6, 1200
"""Each step adds two examples of one new scene to a pool, and learns from a batch drawn from that."""


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.second.weight.data *= 0.3

    def forward(self, x):
        return functional.relu(x + self.second(functional.relu(self.first(x))))


class Network(nn.Module):
    """A U-Net whose finest level has half the resolution of its input."""

    def __init__(self):
        super().__init__()
        a, b, c, d = WIDTHS
        self.down = nn.ModuleList(
            [
                nn.Sequential(nn.Conv2d(5, a, 4, 2, 1), nn.ReLU(), nn.Conv2d(a, a, 3, padding=1), nn.ReLU()),
                nn.Sequential(nn.Conv2d(a, b, 2, 2), nn.ReLU(), Residual(b)),
                nn.Sequential(nn.Conv2d(b, c, 2, 2), nn.ReLU(), Residual(c)),
                nn.Sequential(nn.Conv2d(c, d, 2, 2), nn.ReLU(), Residual(d), Residual(d)),
            ]
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for wide, narrow in ((d, c), (c, b), (b, a)))
        self.up = nn.ModuleList(Residual(width) for width in (c, b, a))
        self.head = nn.Conv2d(a, MAPS + EXTRA, 3, padding=1)

    def forward(self, x):
        levels = []
        for block in self.down:
            levels.append(x := block(x))
        for narrow, block, skip in zip(self.narrow, self.up, levels[-2::-1], strict=True):
            x = block(skip + functional.interpolate(narrow(x), scale_factor=2.0))
        return functional.interpolate(self.head(x).float().contiguous(), scale_factor=2.0, mode="bilinear")


def example(made, rng):
    """Return the network's input and targets for a scene, exposed at random, with some cells seeded."""
    labels, inside, distance, depth, level = made.cells
    image = made.image
    middle, spread = np.array([exposure(channel[::3, ::3]) for channel in image], np.float32).T[..., None, None]
    gain = np.exp(rng.normal(0, 0.4) + rng.normal(0, 0.15, spread.shape))
    image = (image - middle) / spread * gain.astype(np.float32) + np.float32(rng.normal(0, 0.3))
    flat, n = labels.ravel(), labels.max() + 1
    area = np.maximum(np.bincount(flat, minlength=n), 1)
    offsets = np.stack([(np.bincount(flat, at.ravel(), n) / area)[labels] - at for at in np.indices(labels.shape)])
    away, width = np.hypot(*offsets), half_widths(labels, distance)
    chosen = (rng.random(n) < seeded_share(rng)) & (np.arange(n) > 0)
    if rng.random() < (0.4 if made.form.tube else 0.04):
        seeds = (level < 0.6 / made.form.radius + 0.04) & (depth > rng.uniform(0.3, 0.7))
    else:
        seeds = clicks(labels, distance, rng)
    seeds &= chosen[labels]
    seeded = (np.bincount(labels[seeds], minlength=n) > 0)[labels] * inside
    size = np.log2(width[labels].clip(0.7) / 7)
    targets = [inside, depth, border_map(labels, distance, inside), np.clip(made.count - 1, 0, 1), seeded, size]
    return np.concatenate([bands(image), seed_bands(seeds), targets, offsets / (away + 1)], dtype=np.float32)


def turned(stack, rng):
    """Return an example flipped and transposed at random. Its last two planes are a vector."""
    stack = stack.copy()
    for axis in (1, 2):
        if rng.random() < 0.5:
            stack = np.flip(stack, axis)
            stack[axis - 3] *= -1
    if rng.random() < 0.5:
        stack = stack[[*range(len(stack) - 2), -1, -2]].swapaxes(1, 2)
    return stack


def losses(found, truth):
    inside, seeded = truth[:, :1], truth[:, 4].amax((1, 2)) > 0
    # Cells count for more where they are few.
    weight = 1 + inside * (0.5 / (inside.mean((2, 3), keepdim=True) + 0.1) - 1).clamp(0, 0.5)
    entropy = functional.binary_cross_entropy_with_logits(found[:, :5], truth[:, :5], reduction="none") * weight
    entropy = entropy.mean((2, 3))
    errors = (functional.smooth_l1_loss(found[:, 5:], truth[:, 5:], reduction="none", beta=0.3) * inside).mean(
        (0, 2, 3)
    )
    terms = [
        *(entropy[:, :4].mean(0) * torch.tensor(LOSS_WEIGHTS[:4])),
        (entropy[:, 4] * seeded).mean(),
        0.5 * errors[0],
    ]
    return torch.stack([*terms, 0.7 * errors[1:].sum()])


def orthogonal(gradient):
    """Return about the nearest orthogonal matrix, by Newton-Schulz steps, as in the Muon optimiser."""
    x = gradient.flatten(1).bfloat16()
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x.reshape(gradient.shape).float()


def train(network, checkpoint, steps, rate, first_scene):
    rng = np.random.default_rng(first_scene)
    kernels = [p for name, p in network.named_parameters() if p.ndim == 4 and not name.startswith("head")]
    adam = torch.optim.Adam([p for p in network.parameters() if all(p is not k for k in kernels)], betas=(0.9, 0.98))
    momenta = [torch.zeros_like(p) for p in kernels]
    pool, mean = [example(scene(first_scene + steps + i), rng) for i in range(150)], 0
    for step in range(steps):
        made = scene(first_scene + step)
        pool = [*pool[-POOL:], example(made, rng), example(made, rng)]
        batch = torch.from_numpy(np.stack([turned(pool[i], rng) for i in rng.integers(len(pool), size=BATCH)]))
        with torch.autocast("cpu", torch.bfloat16):
            found = network(batch[:, :5].contiguous(memory_format=torch.channels_last))
        terms = losses(found, batch[:, 5:])
        network.zero_grad()
        terms.sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, error_if_nonfinite=True)
        now = rate * min((step + 1) / 40, 1, 0.02 + (1 - step / steps) / 0.7)
        adam.param_groups[0]["lr"] = now / 4
        adam.step()
        with torch.no_grad():
            for kernel, momentum in zip(kernels, momenta, strict=True):
                momentum.mul_(0.92).add_(kernel.grad)
                kernel.mul_(1 - 0.02 * now).sub_(orthogonal(kernel.grad + 0.92 * momentum), alpha=now)
        mean += terms.detach().numpy() / 200
        if step % 200 == 199:
            print(step + 1, f"{time.process_time():.0f} s", mean.round(3), f"{mean.sum():.3f}", flush=True)
            torch.save(network.state_dict(), checkpoint)
            mean = 0


def export(network):
    """Write the graph as ONNX and, beside it, the weights in half precision. Teaching replaces the weights."""
    import onnx

    network.head.weight.data, network.head.bias.data = network.head.weight[:MAPS], network.head.bias[:MAPS]
    free = {0: "planes", 2: "y", 3: "x"}
    names = {"input_names": ["bands"], "output_names": ["maps"], "dynamic_axes": {"bands": free, "maps": free}}
    torch.onnx.export(network.eval(), torch.zeros(1, 5, SIZE, SIZE), str(GRAPH), dynamo=False, **names)
    model = onnx.load(GRAPH)
    weights = {each.name: onnx.numpy_helper.to_array(each).astype(np.float16) for each in model.graph.initializer}
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, WEIGHTS.name)
        tensor.ClearField("raw_data")
    GRAPH.write_bytes(model.SerializeToString())
    np.savez_compressed(WEIGHTS, **weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=14000)
    parser.add_argument("--rate", type=float, default=0.012)
    parser.add_argument("--first-scene", type=int, default=0)
    parser.add_argument("--export", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = Network().to(memory_format=torch.channels_last)
    if options.checkpoint.exists():
        network.load_state_dict(torch.load(options.checkpoint))
    if options.steps:
        train(network, options.checkpoint, options.steps, options.rate, options.first_scene)
    if options.export:
        export(network)


if __name__ == "__main__":
    main()
