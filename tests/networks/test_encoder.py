import copy
import json
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from active_il.envs.observations import take
from active_il.errors import InputError
from active_il.networks.encoder import Encoder
from active_il.networks.encodings import choose_encodings, has_images, planes_shape, upgrade_head
from active_il.networks.policy import QueryPolicy
from active_il.networks.policy_parts import network_alone
from active_il.networks.tensors import to_tensors

CPU = torch.device("cpu")


def bytes_of(*shape):
    return Box(0, 255, shape, np.uint8)


def network(space, **arguments):
    torch.manual_seed(0)
    return network_alone(QueryPolicy, space, spaces.Discrete(3), arguments)


def sample(space, count):
    batched = batch_space(space, count)
    batched.seed(0)
    return batched.sample()


KINDS = [
    (bytes_of(7, 7, 3), "grid", (3, 7, 7)),  # MiniGrid
    (bytes_of(3, 7, 7), "grid", (3, 7, 7)),  # and after VecTransposeImage
    (bytes_of(3, 22, 8), "grid", (3, 22, 8)),
    (bytes_of(7, 7, 12), "grid", (12, 7, 7)),  # stacked so deep that SB3 does not transpose it
    (bytes_of(4, 7, 7, 3), "grid", (12, 7, 7)),  # under FrameStackObservation
    (Box(0, 1, (10, 10, 4), bool), "grid", (4, 10, 10)),  # MinAtar
    (Box(0, 1, (10, 10, 10), bool), "grid", (10, 10, 10)),
    (Box(-np.inf, np.inf, (4, 11, 11)), "grid", (4, 11, 11)),  # highway-env's occupancy
    (Box(-1, 1, (6, 7), np.int8), "grid", (1, 6, 7)),
    (spaces.MultiBinary([8, 8, 2]), "grid", (2, 8, 8)),
    (bytes_of(4, 84, 84), "picture", (4, 84, 84)),
    (bytes_of(48, 40), "picture", (1, 48, 40)),
    (bytes_of(2, 36, 36, 3), "picture", (6, 36, 36)),
    (Box(0, 1, (1, 36, 36)), "picture", (1, 36, 36)),
    (Box(0, 1, (30, 45, 3)), "picture", (3, 30, 45)),
    (Box(-1, 1, (5, 5)), "vector", None),  # highway-env's kinematics
    (bytes_of(4, 128), "vector", None),  # stacked RAM
    (Box(-1, 1, ()), "vector", None),
    (spaces.Discrete(4, start=2), "one_hot", None),
]


@pytest.mark.parametrize(("space", "kind", "planes"), KINDS)
def test_each_space_gets_a_fitting_encoder_that_trains(space, kind, planes):
    (chosen,) = choose_encodings(space)
    assert (chosen["kind"], has_images(space)) == (kind, kind == "picture")
    assert planes is None or planes_shape(space.shape, chosen["channels_last"]) == planes
    net, batch = network(space), to_tensors(sample(space, 5), CPU)
    net.calibrate(batch)
    values = net(batch)
    torch.testing.assert_close(values[2:3], net(batch[2:3]))
    values.square().sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in net.features_extractor.parameters())


def test_the_order_of_the_axes_and_the_scale_of_pixels_change_nothing():
    frames = sample(bytes_of(3, 30, 40), 4)
    scaled = frames.transpose(0, 2, 3, 1).astype("f") / 255
    wanted = network(bytes_of(3, 30, 40)).look(frames)[0]
    np.testing.assert_allclose(network(Box(0, 1, (30, 40, 3))).look(scaled)[0], wanted, atol=1e-4)
    grids = sample(Box(0, 9, (3, 7, 7), np.uint8), 4)
    moved = network(bytes_of(7, 7, 3)).look(grids.transpose(0, 2, 3, 1))[0]
    np.testing.assert_allclose(moved, network(bytes_of(3, 7, 7)).look(grids)[0], atol=1e-5)


def test_a_grid_encoder_finds_a_symbol_among_others_in_grids_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    grids = rng.choice(np.array([1, 2, 5, 7], np.uint8), (2100, 3, 7, 7))
    rows, columns = rng.integers(7, size=(2, 2100))
    grids[np.arange(2100), 0, rows, columns] = 6
    grids, sides = torch.tensor(grids), torch.tensor(np.sign(columns - 3) + 1)
    net = network(bytes_of(3, 7, 7))
    net.calibrate(grids)
    optimizer = torch.optim.Adam(net.parameters(), 1e-3, fused=True)
    for _ in range(300):
        drawn = rng.integers(2000, size=32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(grids[drawn]), sides[drawn]).backward()
        optimizer.step()
    assert (net(grids[2000:]).argmax(1) == sides[2000:]).float().mean() > 0.85


def test_cnn_policy_means_convolutions_or_a_refusal():
    net = network(Box(0, 1, (5, 5)), convolutions=True)
    assert any(isinstance(part, nn.Conv2d) for part in net.modules())
    with pytest.raises(InputError, match="MlpPolicy"):
        network(Box(0, 1, (5,)), convolutions=True)


@pytest.mark.parametrize("extractor", [Encoder, CombinedExtractor])
def test_stored_encodings_keep_the_order_of_the_keys(extractor):
    first, second = (
        spaces.Dict([(key, Box(-1, 1, (2,))) for key in keys]) for keys in ("ab", "ba")
    )
    stored, batch = json.loads(json.dumps(choose_encodings(first))), sample(first, 9)
    wanted = network(first, features_extractor_class=extractor).look(batch)[0]
    got = network(second, features_extractor_class=extractor, encodings=stored).look(batch)[0]
    assert np.array_equal(got, wanted)


def test_a_version_1_head_rebuilds_the_encoders_of_its_day():
    space = spaces.Dict(a=bytes_of(3, 7, 7), b=Box(0, 1, (10, 10, 4), bool), c=spaces.Discrete(2))
    parts = network(space, **upgrade_head({}, space)).features_extractor.parts
    assert [type(part).__name__ for part in parts] == ["CompactCNN", "Standardize", "OneHot"]
    head = {"encodings": choose_encodings(space)}
    assert upgrade_head(head, space) == head


EVERYTHING = spaces.Dict(
    picture=bytes_of(4, 45, 45),
    symbols=bytes_of(3, 7, 7),
    flags=Box(0, 1, (6, 6, 2), bool),
    vector=Box(-1, 1, (3,)),
    one=spaces.Discrete(3, start=1),
    several=spaces.MultiDiscrete([2, 4]),
)


@pytest.mark.parametrize("how", ["export", "deepcopy", "pickle"])
def test_a_copy_made_at_one_batch_size_works_at_another(how):
    net = network(EVERYTHING, net_arch=[512]).eval()  # wide enough for the oneDNN product
    batch = to_tensors(sample(EVERYTHING, 40), CPU, channels_last=False)
    net.calibrate(batch)
    few, any_size = take(batch, slice(3)), {key: {0: torch.export.Dim("n")} for key in batch}
    twin = {
        "export": lambda: torch.export.export(net, (few,), dynamic_shapes=(any_size,)).module(),
        "deepcopy": lambda: copy.deepcopy(net),
        "pickle": lambda: pickle.loads(pickle.dumps(net)),
    }[how]()
    for rows in (batch, take(batch, slice(1))):
        torch.testing.assert_close(twin(rows), net(rows), atol=1e-4, rtol=0)


class Viewing(BaseFeaturesExtractor):
    def __init__(self, space, deep):
        super().__init__(space, 2 * 30 * 30)
        self.deep, channels = deep, space.shape[0]
        self.layer = nn.Conv3d(1, 2, (channels, 3, 3)) if deep else nn.Conv2d(channels, 2, 3)

    def forward(self, x):
        return self.layer(x.unsqueeze(1) if self.deep else x).view(len(x), -1)


@pytest.mark.parametrize(("channels", "deep"), [(4, False), (1, False), (4, True)])
def test_a_users_extractor_gets_the_usual_memory_layout(channels, deep):
    space = bytes_of(channels, 32, 32)
    net = network(space, features_extractor_class=Viewing, features_extractor_kwargs={"deep": deep})
    frames = sample(space, 3)
    wanted = net.features_extractor(to_tensors(frames, CPU, channels_last=False) / 255)
    torch.testing.assert_close(torch.tensor(net.look(frames)[1]), net.q_net[:-1](wanted))


def test_the_encoder_serves_sb3s_own_sac_policy():
    space = spaces.Dict(EVERYTHING.spaces | {"one": spaces.Discrete(3)})
    policy = SACPolicy(
        *(space, Box(-1, 1, (2,)), lambda _: 0.0),
        features_extractor_class=Encoder,
        features_extractor_kwargs={"preprocessed": True},
        normalize_images=False,
    )
    batch, raw = to_tensors(sample(space, 4), CPU), Encoder(space)
    raw.load_state_dict(policy.actor.features_extractor.state_dict())
    features = policy.actor.extract_features(batch, policy.actor.features_extractor)
    torch.testing.assert_close(features, raw(batch))
    assert policy.critic(batch, policy.actor(batch))[0].shape == (4, 1)
