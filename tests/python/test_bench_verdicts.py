"""The benchmarks call a wrong result wrong, whatever the peers give."""

import math

import numpy as np
import pytest

from bench import accuracy
from nodes import floats


@pytest.mark.parametrize("peer_error", [0, 0.5, np.nan])
def test_a_peer_that_is_wrong_excuses_nothing(peer_error):
    expected = floats(100)
    peer = [expected + np.float32(peer_error)]
    assert accuracy.is_right("resnet50", [expected], [expected], peer)
    assert not accuracy.is_right("resnet50", [expected + np.float32(0.1)], [expected], peer)
    sound = floats(4096)
    assert accuracy.is_right("kokoro", [-sound], [sound], [sound + np.float32(peer_error)])
    assert not accuracy.is_right("kokoro", [sound * 0], [sound], [sound + np.float32(peer_error)])


def test_drift_has_a_bound_of_its_own():
    assert accuracy.is_like_peer(0.1, 0.1)
    assert not accuracy.is_like_peer(0.2, 0.1)
    assert not accuracy.is_like_peer(1, math.inf)
    assert accuracy.drift([floats(1, 4)], [floats(4)]) == accuracy.drift([floats(4) * np.nan], [floats(4)]) == math.inf


def test_boxes_may_be_in_another_order_but_not_all_elsewhere():
    boxes = np.abs(floats(1, 20, 6))
    assert accuracy.is_right("yolo11n-nms", [boxes[:, ::-1]], [boxes], [boxes])
    assert not accuracy.is_right("yolo11n-nms", [boxes + np.float32([9, 9, 9, 9, 0, 0])], [boxes], [boxes])
