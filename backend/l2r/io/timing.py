"""Frame rates and frame durations, as exact fractions."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise, repeat

VideoTiming = float | Fraction | Sequence[Fraction]
"""A constant rate in frames per second, or the duration of every frame in seconds."""

_MIN_FPS, _MAX_FPS = 1, 240
_NTSC_DENOMINATOR = 1001
_NTSC_RATES = tuple(Fraction(rate * 1000, _NTSC_DENOMINATOR) for rate in (24, 30, 48, 60, 120, 240))
_NTSC_TOLERANCE_FPS = 0.005  # covers rounding to two decimals, as in 23.98


def parse_frame_rate(text: str) -> Fraction:
    """Parse a decimal or a ratio, or raise ValueError. A rounded NTSC rate such as 23.976 gives the exact one."""
    numerator, is_ratio, denominator = text.partition("/")
    try:
        rate = float(numerator) / (float(denominator) if is_ratio else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"'{text}' is not a frame rate; give a number such as 25, 23.976 or 24000/1001") from None
    if not _MIN_FPS <= rate <= _MAX_FPS:
        raise ValueError(f"{text} is out of range; give a frame rate from {_MIN_FPS} to {_MAX_FPS}")
    ntsc_rates = (ntsc_rate for ntsc_rate in _NTSC_RATES if abs(ntsc_rate - rate) < _NTSC_TOLERANCE_FPS)
    return next(ntsc_rates, convert_rate_to_fraction(rate))


def convert_rate_to_fraction(rate: float | Fraction) -> Fraction:
    """Return a Fraction as it is, and for a float the nearest fraction whose denominator is at most NTSC's."""
    return rate if isinstance(rate, Fraction) else Fraction(rate).limit_denominator(_NTSC_DENOMINATOR)


def iterate_frame_intervals(timing: VideoTiming) -> Iterator[tuple[Fraction, Fraction]]:
    """Yield every frame's start and end in seconds from 0; without end for a constant rate."""
    durations = timing if isinstance(timing, Sequence) else repeat(1 / convert_rate_to_fraction(timing))
    return pairwise(accumulate(durations, initial=Fraction(0)))


def compute_frame_durations(
    timestamps: Sequence[int | None], final_duration: int, time_base: Fraction, nominal_rate: Fraction
) -> list[Fraction]:
    """Return every frame's duration in seconds. `timestamps` and `final_duration` (0 if unknown) count `time_base`.

    Timestamps that are those of `nominal_rate` but for rounding, as in Matroska's milliseconds, give that exact rate.
    Where one is missing or does not increase, as at a splice, the frame before it has the nominal duration.
    """
    nominal_duration = 1 / nominal_rate
    tick_counts = [0 if start is None or end is None else end - start for start, end in pairwise(timestamps)]
    tick_counts += [final_duration] if timestamps else []
    durations = [tick_count * time_base if tick_count > 0 else nominal_duration for tick_count in tick_counts]
    tolerance = min(time_base, nominal_duration / 4)  # in AVI, an error of one tick is a dropped frame
    errors = accumulate(duration - nominal_duration for duration in durations[:-1])
    if all(abs(error) <= tolerance for error in errors):
        is_final_frame_held = bool(durations) and durations[-1] - nominal_duration > tolerance
        nominal_count = len(durations) - is_final_frame_held
        durations[:nominal_count] = repeat(nominal_duration, nominal_count)
    return durations
