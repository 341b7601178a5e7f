"""First steps that are slower than those after them."""

import numpy as np

from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.pattern import Pattern, probes
from jupyter_prof.analysis.findings.robust import in_order, jitter, median, quantile, running_low
from jupyter_prof.analysis.keys import among
from jupyter_prof.model.columns import Floats

SPIKE_RATIO = 5.0


def find_warmup(series: Floats, least_s: float, folds: Folds | None = None) -> Pattern | None:
    size = len(series)
    if size < 2 or series[0] <= least_s:
        return None
    third, half = (folds.row_at(1 / 3), max(folds.row_at(1 / 2), 1)) if folds else (size // 3, size // 2)
    spread_over = folds.probes if folds else probes

    def between(start: int, stop: int) -> Floats:
        return series[folds.probes(start, stop)] if folds else series[start:stop]

    def varying(start: int) -> Floats:
        """A bucket's mean shows no noise."""
        newest = folds.telling[folds.telling >= start] if folds else ()
        return series[newest] if len(newest) else series[start:]

    # A long warm-up raises the early median, and growth raises the late one.
    settled = min(median(between(1, max(third, 4))), median(between(third + 1, size)))
    # After a very slow start, steps that are a little slow are more likely the machine's doing than more of the same.
    least_s = max(least_s, settled / 2, min(1.5 * settled, (series[0] - settled) / 3))
    if series[0] <= settled + least_s:
        return None
    is_slow = series[:half] > settled + max(least_s, 3 * jitter(varying(third + 1)))
    if folds:
        # A few stalls raise a bucket's mean, though most of its steps are quick.
        is_slow &= folds.is_even[:half] | np.isnan(folds.hidden_s[:half])
    if not is_slow[0]:
        return None
    # One quick step among the slow ones does not end it.
    count = int(np.cumsum(np.where(is_slow, 1.0, -1.1) * (folds.counts[:half] if folds else 1)).argmax()) + 1
    after = np.arange(count, min(size, count + max(8, count)))
    if folds and len(fair := among(after, folds.fair)):
        after = fair
    if not len(after):
        return None
    base = median(series[after])
    # It has to stand out of the later steps' tail too, or it is just one slow item that happened to come first.
    warming, later = _without_spikes(series[:count]), varying(count)
    # The tail above the lowest step is no shorter, and is far quicker to find.
    is_clear = np.count_nonzero(base + 3 * (later - later.min()) > warming.mean()) < len(later) / 10 - 1
    if not is_clear and warming.mean() < base + 3 * quantile(later - running_low(later), 0.9):
        return None
    excess, slow = np.maximum(warming - base, 0), spread_over(0, count)
    usual = after[probes(0, len(after))][None, :]
    return Pattern("warmup", np.arange(count), excess, slow, usual, excess[slow], np.full(len(slow), base))


def _without_spikes(warming: Floats) -> Floats:
    """Warm-up fades. A step far above the three before it has a cause of its own."""
    if len(warming) < 4:
        return warming
    before = in_order(warming[:-3], warming[1:-2], warming[2:-1])[1]
    return np.append(warming[:3], np.where(warming[3:] > SPIKE_RATIO * before, before, warming[3:]))
