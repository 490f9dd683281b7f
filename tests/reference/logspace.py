"""Sums and normalisation in log space."""

import numpy as np


def _peak_and_log_rest(a, axis):
    """The largest term, and the log of the sum relative to it, which keeps terms far below one."""
    peak = np.max(a, axis=axis, keepdims=True, initial=-np.inf)
    is_peak = a == peak
    with np.errstate(all="ignore"):
        others = np.sum(np.exp(a - peak), axis=axis, keepdims=True, where=~is_peak)
        rest = np.log1p(others + (is_peak.sum(axis=axis, keepdims=True) - 1))
    return peak, np.where(np.isfinite(peak), rest, 0.0)


def logsumexp(a, axis=None, keepdims=False):
    peak, rest = _peak_and_log_rest(np.asarray(a, dtype=float), axis)
    return peak + rest if keepdims else np.squeeze(peak + rest, axis=axis)


def signed_logsumexp(a, b, axis=None):
    """The log of the magnitude of Σ b exp(a), and its sign, for finite terms."""
    a, b = np.broadcast_arrays(np.asarray(a, dtype=float), np.asarray(b, dtype=float))
    with np.errstate(divide="ignore"):
        logs = a + np.log(np.abs(b))
        peak = np.max(logs, axis=axis, keepdims=True)
        peak = np.where(np.isfinite(peak), peak, 0.0)
        total = np.sum(np.sign(b) * np.exp(logs - peak), axis=axis)
        return np.squeeze(peak, axis=axis) + np.log(np.abs(total)), np.sign(total)


def log_softmax(a, axis=None):
    a = np.asarray(a, dtype=float)
    peak, rest = _peak_and_log_rest(a, axis)
    return (a - peak) - rest


def softmax(a, axis=None):
    return np.exp(log_softmax(a, axis))
