import clouds
import numpy as np

import puncta
from puncta.nn.lanes import LANES
from puncta.nn.models import Models, shipped_models
from puncta.nn.net import new_net, predict
from puncta.training.widening import widened
from puncta.values.contexts import places_of, through_space
from puncta.values.further import WIDE_INPUTS, WIDE_OUTPUTS, uses_wide_net


def test_far_neighbours_come_earlier_and_later_ones_later():
    route = through_space(places_of(list(clouds.ball(20).positions.T)))
    far, later = route.surroundings()
    batches = np.arange(len(far))[:, None] // LANES
    assert (far // LANES < batches)[LANES:].all()
    assert (later // LANES > batches)[LANES:-LANES].all()
    places = route.context.places
    assert (
        np.median(np.linalg.norm(places[later[:, 0]] - places, axis=1)) * route.context.unit < 1.5
    )


def test_widening_keeps_what_a_net_computes():
    narrow = Models.for_effort("default")["space"]
    wide = widened(narrow, (WIDE_INPUTS, 96, 96, WIDE_OUTPUTS), narrow.schedule)
    inputs, outputs = np.random.default_rng(0).normal(size=(WIDE_INPUTS, LANES)), []
    for weights in narrow, wide:
        net = new_net(weights, WIDE_INPUTS, (len(weights.layers[-1]),))
        net.units[:WIDE_INPUTS] = inputs
        predict(net)
        outputs.append(net.units[net.output :][: net.widths[-1]])
    assert np.allclose(outputs[1][: len(outputs[0])], outputs[0], atol=1e-4)
    assert not outputs[1][len(outputs[0]) :].any()


def test_small_clouds_keep_the_narrow_net():
    best = Models.for_effort("best")
    assert uses_wide_net(best, 500_000)
    assert not uses_wide_net(best, 10_000)
    assert not uses_wide_net(Models.for_effort("default"), 500_000)
    assert not uses_wide_net(Models.for_effort("best", shipped_models()["fast"]), 500_000)


def test_best_effort_gives_back_lattices_loose_points_and_wild_values(monkeypatch):
    monkeypatch.setattr("puncta.values.further.FEWEST_POINTS", 0)
    rng = np.random.default_rng(0)
    ball = clouds.ball(12)
    wild = puncta.Cloud(ball.positions, a=rng.integers(0, 2**40, len(ball)), b=ball["red"])
    few = puncta.Cloud.from_records(ball.records[:40])
    for cloud in ball, clouds.oriented(1500), wild, few:
        data = puncta.encode(cloud, effort="best", geometry_codec="octree")
        assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
