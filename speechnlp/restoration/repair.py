"""Repair of one channel: detection, inpainting, and the table of findings."""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d

from speechnlp.restoration.detection import (
    CLICK,
    CLIPPING,
    DROPOUT,
    MAX_PERIOD_SECONDS,
    WRAPAROUND,
    add_clicks,
    detect_level_damage,
    find_nonfinite,
)
from speechnlp.restoration.inpainting import Inpainter, Unknowns
from speechnlp.util.checks import Array, replace_nonfinite
from speechnlp.util.intervals import get_lengths, intervals_to_mask, mask_to_intervals

COLUMNS = "kind", "start", "end", "n_samples", "confirmed", "restored", "largest_change"
MISSING = "missing"  # the kind of the samples that the user specifies
MAX_GAP_SECONDS = 0.1


def repair_channel(
    channel: Array, inpainter: Inpainter, missing: np.ndarray | None
) -> tuple[Array, list[dict[str, Any]]]:
    """Return the repaired `channel`, and a row with the keys `COLUMNS` for each finding.

    If the mask `missing` is not None, its samples and any non-finite ones are inpainted, and no
    detector runs. Gaps longer than `MAX_GAP_SECONDS` are left unchanged.
    """
    rate = inpainter.rate
    if missing is None:
        damage = detect_level_damage(channel, rate)
    else:
        damage = find_nonfinite(channel, rate)
        damage.confirmed = {DROPOUT: damage.confirmed[DROPOUT] & ~missing, MISSING: missing}
    masks = [mask for kind, mask in damage.confirmed.items() if kind != WRAPAROUND]
    unknown = np.any(masks, axis=0)
    runs = mask_to_intervals(unknown)
    # Allow 2 more samples: the intact sample at either edge of a zeroed gap may be zero too.
    too_long = intervals_to_mask(runs[get_lengths(runs) > MAX_GAP_SECONDS * rate + 2], len(channel))
    unknown &= ~too_long
    samples, polarity = damage.samples.copy(), damage.polarity
    inpainter.fill(samples, Unknowns(unknown, polarity, damage.bounds))
    if missing is None:  # clicks come last, since the corners of clipped peaks resemble them
        add_clicks(damage, samples, rate, too_long)
    if (clicks := damage.confirmed.get(CLICK)) is not None and clicks.any():
        polarity[clicks] = damage.confirmed[CLIPPING][clicks] = 0  # the click itself was clipped
        affected = unknown & maximum_filter1d(clicks, 2 * round(MAX_PERIOD_SECONDS * rate))
        inpainter.fill(samples, Unknowns(clicks | affected, polarity, damage.bounds))

    rows, original = [], replace_nonfinite(channel)
    for (kind, start, stop, confirmed), mask in damage.iter_findings(rate):
        changes = np.abs(samples[start:stop] - original[start:stop])[mask]
        restored = confirmed and not too_long[start:stop][mask].all()
        largest_change = float(changes.max())
        values = kind, start / rate, stop / rate, len(changes), confirmed, restored, largest_change
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    samples[too_long] = channel[too_long]
    return samples, sorted(rows, key=lambda row: row["start"])
