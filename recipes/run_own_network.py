"""Train a small LSTM, and set it beside rls and online. It needs: pip install -e ".[train]"."""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import speechnlp as sn

RATE, TAPS, WINDOW, UNITS, STEPS = 8000, 16, 64, 96, 14000


class LSTM(torch.nn.Module):
    """It reads the last TAPS samples, scaled by the level of the last WINDOW."""

    context, pretrained, adaptive, rate_ = WINDOW, True, True, RATE  # adaptive: it has a state

    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(TAPS, UNITS, batch_first=True)
        self.output = torch.nn.Linear(UNITS + TAPS, 1)
        self.n_parameters = sum(each.numel() for each in self.parameters())

    def forward(self, signals, state=None):
        """Predict the sample after each window of the signals."""
        windows = sliding_window_view(signals.astype(np.float32), WINDOW, axis=1)
        level = np.sqrt(np.vecdot(windows, windows) / WINDOW + 1e-12)
        past = torch.from_numpy(windows[..., -TAPS:] / level[..., None])
        hidden, state = self.lstm(past, state)
        return self.output(torch.cat([hidden, past], 2))[..., 0] * torch.from_numpy(level), state

    def fit(self, signals, rate, steps=STEPS):
        excerpts = sliding_window_view(np.concatenate(signals), WINDOW + 128)
        rng, optimiser = np.random.default_rng(0), torch.optim.Adam(self.parameters())
        for step in range(steps):
            batch = excerpts[rng.integers(len(excerpts), size=32)]
            # In a coder it will read noisy samples, so a few of these are noisy too.
            noise = 10 ** rng.uniform(-2, -0.5, (4, 1)) * batch[:4].std(axis=1, keepdims=True)
            batch[:4] += noise * rng.normal(size=batch[:4].shape)
            errors = self(batch[:, :-1])[0] - torch.from_numpy(batch[:, WINDOW:]).float()
            optimiser.zero_grad()
            errors.norm(dim=1).mean().backward()  # loud excerpts count more, as in the gain
            torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimiser.param_groups[0]["lr"] = 0.008 * min((step + 1) / 300, 1 - step / steps)
            optimiser.step()
        return self.eval().requires_grad_(False)

    def predict(self, samples):
        return self.stream().predict(samples)

    def stream(self):
        return Running(self)


class Running:
    """One signal, chunk by chunk. `peek` spares the coder a copy of it for every sample."""

    def __init__(self, network):
        self.network, self.past, self.state, self.next = network, np.zeros(WINDOW - 1), None, 0.0

    def peek(self):
        return self.next

    def predict(self, chunk):
        signal = np.concatenate([self.past, chunk])
        ahead, self.state = self.network(signal[None], self.state)
        predictions = np.append(self.next, ahead[0].numpy())
        self.past, self.next = signal[1 - WINDOW :], predictions[-1]
        return predictions[:-1]


def recordings(folder, most):
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".wav", ".flac"))
    return found[:: -(-len(found) // most)] if found else sys.exit(f"no WAV or FLAC in {folder}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a folder, of which 300 files are used")
    parser.add_argument("test", type=Path, help="one of other speakers, of which 25 files are used")
    parser.add_argument("--out", type=Path, default="results/own-network", help="a folder to write")
    parser.add_argument("--steps", type=int, default=STEPS, help="the default takes 3 minutes")
    options = parser.parse_args()
    train, test = recordings(options.train, 300), recordings(options.test, 25)
    try:
        speech = [sn.read_audio(path, RATE)[0] for path in train]
    except sn.InputError as error:
        sys.exit(str(error))
    print(f"Training on {len(speech)} files, for {options.steps} steps.", flush=True)
    torch.manual_seed(0)
    network = LSTM().fit([x / x.std() for x in speech if x.std()], RATE, options.steps)
    coder = {"experiment": "code", "bitrates": [16000], "end": 2}
    for name, settings in {"gain": {}, "coder": coder}.items():
        result = sn.score_corpus([network, "rls", "online"], test, **settings)
        result.save(options.out / name)
        print(result, f"Open {options.out / name / 'report.html'} to see it all.\n", sep="\n")
