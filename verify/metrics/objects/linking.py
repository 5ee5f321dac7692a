"""Linking of the objects of consecutive frames into tracks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from verify.metrics.objects.matching import match_positions


def link_frames(
    frames: Sequence[np.ndarray],
    max_distance: float,
    *,
    shared_motion: bool = False,
    times: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Link the objects of consecutive frames into tracks.

    Each object is moved at its last velocity, and then matched with the objects of the next frame. A
    track ends at the first frame in which it has no match. The result for a frame does not depend on later
    frames.

    Args:
        frames: The Cartesian positions of each frame's objects, as (object, coordinate).
        max_distance: The longest distance between an object's predicted position and its successor.
        shared_motion: Whether a new object is moved at the median velocity of the others, as suits
            objects that one flow carries. Otherwise it is predicted to be stationary.
        times: The time of each frame, in the unit to which `max_distance` applies. The default is 0, 1, 2...

    Returns:
        For each frame, the track index of each object. The objects of the first frame have the tracks 0, 1,
        and so on, and each later object without a predecessor takes the next unused index.
    """
    tracks, track_count = [np.arange(len(frames[0]))], len(frames[0])
    velocities = np.zeros(frames[0].shape)
    steps = np.ones(len(frames) - 1) if times is None else np.diff(times)
    for (previous, current), step in zip(pairwise(frames), steps, strict=True):
        pairs = match_positions(previous + step * velocities, current, step * max_distance)
        linked_velocities = (current[pairs.second] - previous[pairs.first]) / step
        velocities = np.zeros(current.shape)
        if shared_motion and len(linked_velocities):
            velocities[:] = np.median(linked_velocities, axis=0)
        velocities[pairs.second] = linked_velocities
        indices = np.full(len(current), -1)
        indices[pairs.second] = tracks[-1][pairs.first]
        new_count = len(current) - len(pairs.second)
        indices[indices < 0] = track_count + np.arange(new_count)
        tracks.append(indices)
        track_count += new_count
    return tracks
