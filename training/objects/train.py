"""Fit the object model's network to generated scenes, and write it into the package.

    python training/objects/train.py 3
    python training/objects/train.py 2

It needs PyTorch and onnx, uses one core, and reads no image.
"""

import argparse
import io
import time
from collections import deque
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from episodes import episodes
from scenes import SHAPES
from shapes import Fields
from torch import nn
from torch.nn import functional

from napari_kconvex.models import objects
from napari_kconvex.models.objects.cues import NAMES, packed, unpacked
from napari_kconvex.models.objects.windows import SIDE

WIDTHS = {2: (32, 40, 48, 48), 3: (32, 48, 64)}
"""Channels at each level. The first level has half the window's voxels a side."""
STEPS = {2: 7500, 3: 10000}
FRESH, REPEATED, REMEMBERED = 4, 6, 1000
"""A batch has new examples and, since making one costs more than learning it, mirrored ones from the last few."""


class Network(nn.Module):
    """A residual U-Net that takes and returns blocks of 2 voxels a side as channels."""

    def __init__(self, ndim: int) -> None:
        super().__init__()
        conv, norm = (nn.Conv3d, nn.BatchNorm3d) if ndim == 3 else (nn.Conv2d, nn.BatchNorm2d)
        widths, inputs = WIDTHS[ndim], len(NAMES) * 2**ndim

        def layer(a: int, b: int, size: int = 3, stride: int = 1) -> nn.Module:
            return nn.Sequential(conv(a, b, size, stride, int(size == 3), bias=False), norm(b), nn.ReLU())

        pairs = list(pairwise(widths))
        self.stem, self.detail = layer(inputs, widths[0], 1), conv(inputs, 32, 1)
        self.before = nn.ModuleList(layer(w, w) for w in widths[:-1])
        self.down = nn.ModuleList(layer(a, b, 2, 2) for a, b in pairs)
        self.bottom = nn.ModuleList(layer(widths[-1], widths[-1]) for _ in range(3))
        self.up = nn.ModuleList(conv(b, a, 1) for a, b in pairs)
        self.after = nn.ModuleList(
            nn.ModuleList(layer(w, w) for _ in range(2 if level or ndim == 2 else 1))
            for level, w in enumerate(widths[:-1])
        )
        self.mix, self.head = conv(widths[0], 32, 1), conv(32, 2**ndim, 1)

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        x, skips = self.stem(given), []
        for before, down in zip(self.before, self.down, strict=True):
            skips.append(x + before(x))
            x = down(skips[-1])
        for layer in self.bottom:
            x = x + layer(x)
        for up, after, skip in reversed(list(zip(self.up, self.after, skips, strict=True))):
            x = skip + functional.interpolate(up(x), scale_factor=2.0)
            for layer in after:
                x = x + layer(x)
        return self.head(functional.relu(self.mix(x) + self.detail(given)))


class Orthogonalised(torch.optim.Optimizer):
    """Momentum whose update to each kernel is made nearly orthogonal (Muon). It needs fewer steps than Adam."""

    def __init__(self, kernels: list[nn.Parameter]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 0.08)
            x = kernel.grad.lerp(momentum, 0.92).flatten(1).bfloat16()
            x = x / (x.norm() + 1e-7)
            for _ in range(4):
                gram = x @ x.T
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            kernel.mul_(1 - 0.02 * group["lr"]).sub_(x.view(kernel.shape), alpha=group["lr"])


def loss_of(odds: torch.Tensor, truth: torch.Tensor, valid: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return cross-entropy per voxel of the object plus a soft Dice loss, and the mean Dice."""
    odds, truth, valid = (part.flatten(1) for part in (odds, truth, valid))
    size, likely = truth.sum(1), odds.sigmoid() * valid
    entropy = (functional.binary_cross_entropy_with_logits(odds, truth, reduction="none") * valid).sum(1)
    dice = (2 * (likely * truth).sum(1) + 1) / ((likely.square() + truth.square()).sum(1) + 1)
    return (entropy / (size + 0.04 * truth.shape[1]) + 1 - dice).mean(), dice.mean()


def fit(network: Network, ndim: int, steps: int, seed: int, rate: float, checkpoint: Path | None) -> None:
    """Train on episodes that run side by side. The rate falls evenly to nothing."""
    rng, memory = np.random.default_rng(seed), deque[torch.Tensor](maxlen=REMEMBERED)
    source, shape = episodes(ndim, Fields(SHAPES[ndim], rng)), (SIDE[ndim],) * ndim
    layout = torch.channels_last_3d if ndim == 3 else torch.channels_last
    network.to(memory_format=layout).train()
    kernels = [p for p in network.parameters() if p.ndim > 1 and p is not network.head.weight]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    optimisers = {Orthogonalised(kernels): rate, torch.optim.Adam(others, betas=(0.9, 0.99)): rate / 4}
    started = ((episode, first) for episode in source if (first := next(episode, None)))
    # Several batches are in flight, so that an episode's steps are not learnt one straight after the other.
    running = [next(started) for _ in range(12 * FRESH)]
    scores = []
    for step in range(steps):
        batch, running = running[:FRESH], running[FRESH:]
        examples = [np.concatenate([cues, share[None]]) for _, (cues, share) in batch]
        examples = [example.reshape(len(example), *example.shape[-ndim:]) for example in examples]
        memory.extend(torch.from_numpy(example).half() for example in examples)
        examples += [_mirrored(memory[n].float().numpy(), rng) for n in rng.integers(len(memory), size=REPEATED)]
        inputs, truth = torch.from_numpy(np.stack([packed(own, shape) for own in examples])).split(
            len(NAMES) * 2**ndim, 1
        )
        with torch.autocast("cpu", torch.bfloat16):
            odds = network(inputs.to(torch.bfloat16, memory_format=layout)).float().contiguous()
        loss, dice = loss_of(odds, truth, inputs[:, -(2**ndim) :])
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser, peak in optimisers.items():
            optimiser.param_groups[0]["lr"] = peak * min((step + 1) / 30, 1 - step / steps)
            optimiser.step()
        for (episode, (_, share)), answer in zip(batch, odds[:FRESH].detach().numpy(), strict=True):
            try:
                running.append((episode, episode.send(unpacked(answer, share.shape[-ndim:]).reshape(share.shape))))
            except StopIteration:
                running.append(next(started))
        scores.append((loss.item(), dice.item()))
        if (step + 1) % 200 == 0 or step + 1 == steps:
            loss, dice = np.mean(scores[-200:], axis=0)
            print(f"step {step + 1}: loss {loss:.3f}, Dice {dice:.3f}, {time.process_time():.0f} s of CPU", flush=True)
            if checkpoint:
                torch.save(network.state_dict(), checkpoint)


def _mirrored(example: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    example = np.flip(example, tuple(1 + np.flatnonzero(rng.random(example.ndim - 1) < 0.5)))
    return example.swapaxes(-1, -2) if rng.random() < 0.5 else example


def upsample_by_convolution(graph: onnx.GraphProto, widths: tuple[int, ...]) -> None:
    """Replace each doubling, of this many channels, by a transposed convolution, which in 3D is ten times as fast."""
    for node, width in zip([node for node in graph.node if node.op_type == "Resize"], widths, strict=True):
        ones = onnx.numpy_helper.from_array(np.ones((width, 1, 2, 2, 2), np.float32), f"{node.name}.ones")
        graph.initializer.append(ones)
        graph.node.remove(next(other for other in graph.node if node.input[2] in other.output))
        inputs, outputs = [node.input[0], ones.name], list(node.output)
        node.CopyFrom(onnx.helper.make_node("ConvTranspose", inputs, outputs, strides=[2] * 3, group=width))


def export(network: Network, ndim: int, path: Path) -> None:
    """Write ONNX for windows of any size. Weights are stored as float16, and used as float32."""
    example, buffer = torch.zeros(1, len(NAMES) * 2**ndim, *[16] * ndim), io.BytesIO()
    sides = {axis: f"side{axis}" for axis in range(2, 2 + ndim)}
    network = network.to(memory_format=torch.contiguous_format).eval()
    names = {"input_names": ["cues"], "output_names": ["odds"], "dynamic_axes": {"cues": sides, "odds": sides}}
    torch.onnx.export(network, (example,), buffer, dynamo=False, opset_version=17, **names)
    model = onnx.load_from_string(buffer.getvalue())
    if ndim == 3:
        upsample_by_convolution(model.graph, WIDTHS[ndim][-2::-1])
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:
            name, half = tensor.name, onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    for node in model.graph.node:
        node.doc_string = ""
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ndim", type=int, choices=(2, 3))
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--resume", type=Path, help="a checkpoint to start from")
    parser.add_argument("--checkpoint", type=Path, help="where to keep the weights as they are fitted")
    parser.add_argument("--output", type=Path, help="by default, the package's own file")
    options = parser.parse_args()
    ndim = options.ndim
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    network = Network(ndim)
    if options.resume:
        network.load_state_dict(torch.load(options.resume))
    if steps := STEPS[ndim] if options.steps is None else options.steps:
        fit(network, ndim, steps, options.seed, options.rate, options.checkpoint)
    export(network, ndim, options.output or Path(objects.__file__).with_name(f"network{ndim}d.onnx"))


if __name__ == "__main__":
    main()
