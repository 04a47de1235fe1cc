"""The progress text of a render, and notices about its result."""

from typing import Any

from ..scene.render_request import RenderRequest

_MIN_LIT_LEVEL = 3  # 8-bit level of the grey ball's brightest pixel
_MAX_ESTIMATE_IN_SECONDS = 100  # a longer estimate is shown in minutes


def format_progress(completed_count: int, frame_count: int, elapsed_seconds: float) -> str:
    """Return the progress bar's text, with the remaining time once two frames are complete."""
    if frame_count <= 1:
        return "Relighting"
    text = f"Frame {min(completed_count + 1, frame_count)} of {frame_count}"
    if completed_count <= 1:
        return text
    remaining_seconds = elapsed_seconds / completed_count * (frame_count - completed_count)
    if remaining_seconds < _MAX_ESTIMATE_IN_SECONDS:
        return f"{text}, {remaining_seconds:.0f} s left"
    return f"{text}, {remaining_seconds / 60:.0f} min left"


def collect_notices(
    lift_fields: dict[str, Any], requests: list[RenderRequest], clamped_count: int, light_balls: Any
) -> list[str]:
    """Return sentences about clamped views, footage frames without a face, and a head that receives no light.

    `lift_fields` are those of the backend's "lift" response. `clamped_count` of the `requests` had a camera beyond the
    engine's limits. `light_balls` is uint8 [2, size, size, 4] with the grey ball first, or None.
    """
    notices = []
    if clamped_count and not any(lift_fields["limits"]):
        notices.append("This engine cannot turn the person, who keeps facing the camera.")
    elif clamped_count:
        max_yaw, max_pitch = lift_fields["limits"]
        extent = f" on {clamped_count} of {len(requests)} frames" if len(requests) > 1 else ""
        notices.append(
            f"The camera is past {max_yaw:g}° of yaw or {max_pitch:g}° of pitch{extent}, "
            "so the view is held at the limit."
        )
    if faceless_count := lift_fields.get("faceless"):
        notices.append(f"The face was not found on {faceless_count} of the footage's {lift_fields['frames']} frames.")
    if requests[0].scene_probe and light_balls is not None and light_balls[0, ..., :3].max() < _MIN_LIT_LEVEL:
        notices.append("No light reaches the head; is it inside an object?")
    return notices
