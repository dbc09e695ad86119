"""The correction network of `online` in PyTorch, with its training set, loss and optimiser."""

import math
from functools import partial

import numpy as np
import torch

from speechnlp.adaptive.online.config import CONFIGS
from speechnlp.adaptive.online.correction_network import (
    LOG_SCALE_LIMIT,
    LOG_SCALES,
    LOGITS,
    N_COMPONENTS,
    N_OUTPUTS,
)
from speechnlp.adaptive.online.training_examples import make_training_examples
from speechnlp.util.progress import track_progress

BATCH_SIZE, WEIGHT_DECAY = 2048, 0.1
UNIFORM_FRACTION = 0.3  # of the examples; the rest are drawn in proportion to their error power


def sample_training_set(get_excerpt, effort, rate, n_samples, n_examples, rng):
    """Draw `n_examples` by importance sampling from about `n_samples` samples of audio.

    `get_excerpt()` returns the next signal. Return the features (n_examples, n_features) and the
    labels (n_examples, 3): the target, and its weights in the Huber and the likelihood loss.
    """
    features, labels, count = None, np.empty((n_examples, 3), np.float32), 0
    while count < n_examples:
        X, targets, scales = make_training_examples(get_excerpt(), rate, CONFIGS[effort])
        if not targets.any():
            continue
        power = scales**2 / np.mean((targets * scales) ** 2)  # relative to the mean error power
        importance = UNIFORM_FRACTION + (1 - UNIFORM_FRACTION) * power
        probability = np.minimum(n_examples / n_samples * importance, 1)
        selected = np.flatnonzero(rng.random(len(X)) < probability)[: n_examples - count]
        if features is None:
            features = torch.empty(n_examples, X.shape[1], dtype=torch.float16)
        features[count : count + len(selected)] = torch.from_numpy(X[selected])
        huber_weights = np.minimum(power, 30) ** 0.85 / probability
        columns = np.clip(targets, -20, 20), huber_weights, 1 / probability
        labels[count : count + len(selected)] = np.column_stack(columns)[selected]
        count += len(selected)
    labels[:, 1:] /= labels[:, 1:].mean(axis=0, dtype=float)
    return features, torch.from_numpy(labels)


class CorrectionNetwork(torch.nn.Module):
    """The network of `speechnlp.adaptive.online.correction_network`, on standardised features."""

    def __init__(self, n_features, n_units, n_layers):
        super().__init__()
        sizes = [n_features, *[n_units] * n_layers][:n_layers]
        self.layers = torch.nn.ModuleList(torch.nn.Linear(size, 2 * n_units) for size in sizes)
        self.output = torch.nn.Linear(n_features + n_units, N_OUTPUTS)
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias[LOG_SCALES:] = torch.linspace(-1.2, 0, N_COMPONENTS)
            for layer in self.layers:
                layer.bias[:n_units].uniform_(-1, 1)

    def forward(self, features):
        hidden = features[:, :0]
        for depth, layer in enumerate(self.layers):
            projection, model = layer(hidden if depth else features).chunk(2, dim=1)
            activations = torch.exp(-projection * projection) * model
            hidden = hidden + activations if depth else activations
        return self.output(torch.cat([features, hidden], dim=1))

    def import_weights(self, weights, mean, deviation):
        """Invert `export_weights`, for features standardised by `mean` and `deviation`."""
        matrices = weights["first"], *weights["later"], weights["output"]
        for layer, matrix in zip([*self.layers, self.output], matrices, strict=True):
            weight, bias = torch.from_numpy(matrix.astype(np.float32)).split(len(matrix) - 1)
            if layer in (self.layers[0], self.output):  # these read the features
                bias += mean @ weight[: len(mean)]
                weight[: len(mean)] *= deviation[:, None]
            layer.load_state_dict({"weight": weight.T, "bias": bias[0]})

    def export_weights(self, mean, deviation):
        """Return the float16 arrays that the kernel reads, with the standardisation folded in."""

        def to_matrix(layer, n_features=0):
            weight, bias = layer.weight.detach().T.clone(), layer.bias.detach()
            weight[:n_features] /= deviation[:n_features, None]
            bias = bias - mean[:n_features] @ weight[:n_features]
            return torch.cat([weight, bias[None]]).numpy().astype(np.float16)

        n_inputs = len(mean)
        first = to_matrix(self.layers[0], n_inputs) if self.layers else np.zeros((n_inputs + 1, 0))
        n_units, later = first.shape[1] // 2, [to_matrix(layer) for layer in self.layers[1:]]
        later = np.reshape(later, (len(later), n_units + 1, 2 * n_units))
        return {"first": first, "later": later, "output": to_matrix(self.output, n_inputs)}


def compute_loss(outputs, labels):
    """Return the Huber loss of the correction plus the mixture's negative log-likelihood."""
    target, huber_weight, likelihood_weight = labels.unbind(dim=1)
    huber = torch.nn.functional.huber_loss(outputs[:, 0], target, reduction="none", delta=4.0)
    logits, means, log_scales = outputs[:, LOGITS:].chunk(3, dim=1)
    log_scales = log_scales.clamp(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
    z = (target[:, None] - means) * torch.exp(-log_scales)
    log_joint = logits.log_softmax(dim=1) - z - 2 * torch.nn.functional.softplus(-z) - log_scales
    return (huber_weight * huber - likelihood_weight * log_joint.logsumexp(dim=1)).mean()


def train_network(
    features, labels, n_units, n_layers, n_presented, initial_weights=None, learning_rate=1.5e-3
):
    """Return the weights after `n_presented` examples, from `initial_weights` or random ones.

    Muon updates the hidden layers' matrices, and AdamW the rest. The learning rate rises for 100
    steps, and decays linearly to zero.
    """
    subset = features[:: 1 + len(features) // 100_000].float()
    mean, deviation = subset.mean(dim=0), subset.std(dim=0).clamp(min=0.05)
    network = CorrectionNetwork(features.shape[1], n_units, n_layers)
    n_steps = math.ceil(n_presented / BATCH_SIZE)
    if initial_weights:
        network.import_weights(initial_weights, mean, deviation)
    matrices = [layer.weight for layer in network.layers]
    adamw_parameters = [*network.output.parameters(), *(layer.bias for layer in network.layers)]
    optimisers = [torch.optim.AdamW(adamw_parameters, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY)]
    if matrices:
        muon = partial(torch.optim.Muon, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
        optimisers.append(muon(matrices))
    for step in track_progress(range(n_steps), "training"):
        batch = torch.randint(len(features), (BATCH_SIZE,))
        with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            outputs = network((features[batch] - mean) / deviation)
        network.zero_grad()
        compute_loss(outputs.float(), labels[batch]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        schedule = min((step + 1) / 100, 1 - step / n_steps)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate * schedule
            optimiser.step()
    return network.export_weights(mean, deviation)
