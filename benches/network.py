"""spikeline's network in PyTorch, on the weights of a model file, for the peers to run."""

import json
import math
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

TAPS, SLOTS, BLANK = 5, 8, 255
DIRECTION_WEIGHT, RIVALS = 0.15, 12


def load(path: Path) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}


class Layers(nn.Module):
    """The parts that one step and a whole sequence share."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        with safe_open(path, "pt") as file:
            (description,) = json.loads(file.metadata()["description"]).values()
        self.config = description["config"]
        self.w = {name: nn.Parameter(tensor) for name, tensor in load(path).items()}
        self.registered = nn.ParameterList(self.w.values())
        self.activation = functional.relu if self.config.get("activation") == "relu" else functional.gelu
        self.attends = "population.attention.slots" in self.w
        self.slot_heads: int = self.config["slots"]["attention"]["heads"] if self.attends else 1
        self.has_shortcut = "population.shortcut.gate.weight" in self.w

    def linear(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.w[f"{name}.weight"], self.w.get(f"{name}.bias")
        return x @ weight if bias is None else torch.addmm(bias, x, weight)

    def norm(self, name: str, x: Tensor) -> Tensor:
        gain = self.w[f"{name}.gain"]
        return functional.layer_norm(x, gain.shape, gain, self.w[f"{name}.bias"])

    def mlp(self, name: str, x: Tensor, relu: bool = False) -> Tensor:
        hidden = self.linear(f"{name}.up", x)
        return self.linear(f"{name}.down", hidden.relu() if relu else self.activation(hidden))

    def slot_constants(self) -> tuple[Tensor, Tensor]:
        """The weights from a token to its slot logits, with the queries folded in, and the residual."""
        if not self.attends:
            return self.w["population.scores.weight"], torch.zeros(1)
        name, heads = "population.attention", self.slot_heads
        residual = self.norm(f"{name}.slot_norm", self.w[f"{name}.slots"])
        queries = self.linear(f"{name}.query", residual).view(SLOTS, heads, -1)
        keys = self.w[f"{name}.key.weight"].view(-1, heads, queries.shape[2])
        return torch.einsum("ihd,shd->ihs", keys, queries).flatten(1) / math.sqrt(queries.shape[2]), residual

    def population(self, taps: Tensor, unit_bias: Tensor, scores: Tensor, residual: Tensor) -> Tensor:
        """From counts [bins, units, taps] to the slots' part of the population token."""
        (bins, units, _), name = taps.shape, "population.attention"
        convolved = functional.silu(self.linear("population.convolution", taps.reshape(-1, TAPS)))
        hidden = (convolved @ self.w["population.token_activity.weight"]).view(bins, units, -1) + unit_bias
        tokens = self.linear("population.token_output", self.activation(hidden).view(bins * units, -1))
        tokens = self.norm("population.token_norm", tokens)
        shares = (tokens @ scores).view(bins, units, self.slot_heads, SLOTS).permute(0, 2, 3, 1).softmax(3)
        values = self.linear(f"{name}.value", tokens) if self.attends else tokens
        slots = (shares @ values.view(bins, units, self.slot_heads, -1).transpose(1, 2)).transpose(1, 2)
        if self.attends:
            attended = self.linear(f"{name}.output", slots.reshape(bins * SLOTS, -1))
            slots = (attended.view(bins, SLOTS, -1) + residual).view(bins * SLOTS, -1)
            slots = slots + self.mlp(f"{name}.ffn", self.norm(f"{name}.ffn_norm", slots))
        return self.linear("population.projection", slots.reshape(bins, -1))

    def after_attention(self, name: str, token: Tensor, attended: Tensor) -> Tensor:
        token = token + self.linear(f"{name}.output", attended)
        return token + self.mlp(f"{name}.ffn", self.norm(f"{name}.ffn_norm", token))

    def layer(self, name: str, token: Tensor, bins: int, bias: Tensor | None) -> Tensor:
        """Over whole sequences of so many bins."""
        normed, heads = self.norm(f"{name}.attention_norm", token), self.config["heads"]
        query, key, value = (
            self.linear(f"{name}.{role}", normed)
            .view(-1, bins, heads, self.config["width"] // heads)
            .transpose(1, 2)
            for role in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        return self.after_attention(name, token, attended.transpose(1, 2).reshape(-1, self.config["width"]))

    def channels(self, averages: Tensor) -> tuple[int, Tensor]:
        """The shortcut's channels, and its averages as [average, age]."""
        count = len(self.config["profile"]["rich"]["shortcut_ages_s"]) - 1
        return len(self.w["population.shortcut.projection.weight"]) // count, averages.view(count, -1)


class Step(Layers):
    """One bin, with the same constants folded as in the engine and with cached keys and values.

    It takes the counts and the state, and returns the outputs and the next state.
    """

    def __init__(self, path: Path, case: dict[str, Tensor]) -> None:
        super().__init__(path)
        self.requires_grad_(False)
        units, heads, width = len(case["means"]), self.config["heads"], self.config["width"]
        self.unit_bias = case["unit_bias"].view(units, -1)
        self.scores, self.residual = self.slot_constants()
        self.state = [torch.zeros(units, TAPS - 1)]
        self.biases = []
        for layer, window in enumerate(self.config["windows"]):
            name, root = f"layers.{layer}", math.sqrt(width // heads)
            self.w[f"{name}.key.bias"] = nn.Parameter(torch.zeros(width), requires_grad=False)
            for part in ("weight", "bias"):
                query, key, value = (self.w[f"{name}.{role}.{part}"] for role in ("query", "key", "value"))
                joined = torch.cat([query / root, key, value], -1)
                self.w[f"{name}.joined.{part}"] = nn.Parameter(joined, requires_grad=False)
            self.biases.append(-self.w[f"{name}.log_slopes"].exp().view(heads, 1, 1) * torch.arange(window))
            self.state += [torch.zeros(heads, window - 1, width // heads) for _ in range(2)]
        if self.has_shortcut:
            channels, self.averages = self.channels(case["averages"])
            readouts = case["readouts"].view(units, -1)
            self.readouts = functional.pad(readouts, (0, channels - readouts.shape[1]))
            self.offset = torch.eye(channels)[readouts.shape[1]] - case["means"] @ self.readouts
            self.population_bias = case["population_bias"]
            self.state.append(torch.zeros(self.averages.shape[1] - 1, channels))
        self.registered = nn.ParameterList(self.w.values())

    def forward(self, counts: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        taps = torch.cat([state[0], counts.view(-1, 1)], 1)
        token, after = self.population(taps[None], self.unit_bias, self.scores, self.residual), [taps[:, 1:]]
        if self.has_shortcut:
            past = torch.cat([torch.addmm(self.offset, counts, self.readouts), state[-1]])
            averaged = (self.averages @ past).view(1, -1)
            token = token + torch.addmm(
                self.population_bias, averaged, self.w["population.shortcut.projection.weight"]
            )
        for layer, bias in enumerate(self.biases):
            name = f"layers.{layer}"
            joined = self.linear(f"{name}.joined", self.norm(f"{name}.attention_norm", token))
            query, key, value = joined.view(3 * len(bias), 1, -1).chunk(3)
            keys, values = (
                torch.cat([key, state[1 + 2 * layer]], 1),
                torch.cat([value, state[2 + 2 * layer]], 1),
            )
            attended = (query @ keys.transpose(1, 2) + bias).softmax(2) @ values
            token = self.after_attention(name, token, attended.view(1, -1))
            after += [keys[:, :-1], values[:, :-1]]
        if self.has_shortcut:
            after.append(past[:-1])
        return self.mlp("head", self.norm("final_norm", token)), *after


class ClassifierStep(Layers):
    """The classifier's trailing window, with each bin's projections cached as in the engine."""

    def __init__(self, path: Path, case: dict[str, Tensor]) -> None:
        super().__init__(path)
        self.requires_grad_(False)
        self.positions = case["positions"].view(self.config["window"], -1)
        self.weights = torch.cat([self.w["input.weight"], self.w["convolution.taps.weight"]], 1)
        self.state = [torch.zeros(self.config["window"] - 1, self.weights.shape[1])]

    def forward(self, channels: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        ring = torch.cat([past, channels @ self.weights])
        residual, before, now, after = ring.chunk(4, 1)
        convolved = functional.pad(before[:-1], (0, 0, 1, 0)) + now + functional.pad(after[1:], (0, 0, 0, 1))
        token = (
            residual
            + self.norm("convolution.norm", convolved).relu()
            + (self.positions + self.w["input.bias"])
        )
        for layer in range(self.config["layers"]):
            token = self.layer(f"layers.{layer}", token, self.config["window"], None)
        return self.mlp("head", self.norm("final_norm", token).mean(0, keepdim=True)), ring[1:]


class Trainee(Layers):
    """The training loss of a batch of draws."""

    def tokens(self, draw: dict[str, Tensor], windows: int, bins: int) -> Tensor:
        means, name = draw["means"], "population.identity"
        units, profiles = len(means), draw["profiles"].view(len(means), -1)
        signatures = self.linear(
            f"{name}.signature", draw["signatures"].view(-1, self.config["signature_points"])
        )
        activity = signatures.relu().view(-1, units, signatures.shape[1]).mean(0)
        gain, shift = self.mlp(f"{name}.film", profiles, relu=True).chunk(2, 1)
        hidden = self.linear(f"{name}.input", torch.cat([activity * (1 + gain) + shift, profiles], 1)).relu()
        identities = self.mlp(f"{name}.mlp", hidden, relu=True)
        unit_bias = self.linear("population.token_activity", self.linear(f"{name}.projection", identities))
        unit_bias = unit_bias + self.linear("population.token_profile", profiles)

        raw, pooled = draw["counts"].view(windows, -1, units), draw["pooled"].long()
        present, counts = (raw[:, :, :1] >= 0).float(), torch.where(raw == BLANK, means, raw.clamp(min=0))
        taps = counts[:, -(bins + TAPS - 1) :, pooled].unfold(1, TAPS, 1).flatten(0, 1)
        tokens = self.population(taps, unit_bias[pooled], *self.slot_constants())
        if not self.has_shortcut:
            return tokens
        name, (channels, averages) = "population.shortcut", self.channels(draw["averages"])
        readouts = draw["readouts"].view(units, -1) * (1 + self.linear(f"{name}.gate", identities))
        signals = torch.cat([((counts - means) * present) @ readouts, present], 2)
        signals = functional.pad(signals, (0, channels - signals.shape[2]))
        banded = torch.cat([functional.pad(averages.flip(1), (at, bins - 1 - at)) for at in range(bins)])
        context = self.linear(f"{name}.context", profiles[:1, -len(self.w[f"{name}.context.weight"]) :])
        return (
            tokens + context + self.linear(f"{name}.projection", (banded @ signals).view(windows * bins, -1))
        )

    def forward(self, draws: list[dict[str, Tensor]], windows: int) -> Tensor:
        targets = torch.cat([draw["targets"] for draw in draws]).view(-1, 3)
        values = torch.cat([draw["values"] for draw in draws]).view(-1, 2)
        bins, heads = len(targets) // len(draws) // windows, self.config["heads"]
        token = torch.cat([self.tokens(draw, windows, bins) for draw in draws])
        ages = torch.arange(bins)[:, None] - torch.arange(bins)
        for layer, window in enumerate(self.config["windows"]):
            bias = -self.w[f"layers.{layer}.log_slopes"].exp().view(heads, 1, 1) * ages
            token = self.layer(
                f"layers.{layer}", token, bins, bias.masked_fill((ages < 0) | (ages >= window), -math.inf)
            )
        outputs = self.mlp("head", self.norm("final_norm", token))
        loss = ((outputs[:, :2] - values) ** 2 * targets[:, :1]).mean()
        if not self.config["heading"]:
            return loss
        angles = targets[:, 1:2].nan_to_num() + torch.arange(RIVALS) * math.tau / RIVALS
        logits = outputs[:, 2:3] * angles.cos() + outputs[:, 3:4] * angles.sin()
        wanted = torch.where(targets[:, 1:2].isnan(), 1 / RIVALS, torch.eye(RIVALS)[0]) * targets[:, 2:]
        return loss - DIRECTION_WEIGHT * (logits.log_softmax(1) * wanted).sum(1).mean()
