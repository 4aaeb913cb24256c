import numpy as np
import pandas as pd
import pytest
from helpers import close

from tinygrad_edu import datasets, nn, optim

X, y = datasets.moons(65, noise=0.3, seed=0)


def network():
    return nn.MLP([2, 16, 2], seed=0)


def train(model, X=X, y=y, lr=0.05, **options):
    return nn.fit(model, X, y, nn.cross_entropy, optim.Adam(model.parameters(), lr), **options)


@pytest.mark.parametrize("batch_size", [1, 16, None, 1000])
def test_it_learns(batch_size):
    model = network()
    history = train(model, epochs=30, batch_size=batch_size)
    assert len(history.loss) == 30
    assert history.loss[-1] < history.loss[0]
    assert (model(X).argmax(1) == y).mean() > 0.85


def test_data_pairs_up_by_position():
    frame, series = pd.DataFrame(X, index=range(65, 0, -1)), pd.Series(y)
    clean = train(network(), epochs=2).loss
    for data in [(frame, series), (X.tolist(), y.tolist()), (X, y[:, None] * 1.0)]:
        close(train(network(), *data, epochs=2).loss, clean)


def test_the_seed_fixes_the_shuffling():
    first, again, other = (train(network(), epochs=2, seed=seed).loss for seed in (1, 1, 2))
    assert first == again != other


def test_early_stopping_restores_the_best_weights():
    model, held_out = network(), datasets.moons(40, noise=0.3, seed=1)
    history = train(model, epochs=500, validation=held_out, patience=5)
    assert history.stopped_early
    assert len(history.val_loss) == history.best_epoch + 6
    close(nn.cross_entropy(model(held_out[0]), held_out[1]).item(), min(history.val_loss))


def test_schedule_and_callbacks():
    history = train(
        network(),
        validation=0.2,
        schedule=lambda epoch: 0.5**epoch,
        callbacks=[lambda model, history: len(history.val_loss) == 3],
    )
    assert history.lr == [1, 0.5, 0.25]


def test_a_leftover_example_does_not_break_batch_norm():
    model = nn.Sequential(nn.BatchNorm(2), nn.Linear(2, 2, seed=0))
    train(model, epochs=1, batch_size=32)
    assert model(X[:1]).shape == (1, 2)


@pytest.mark.filterwarnings("error")
def test_divergence_raises_and_keeps_finite_weights():
    model = nn.MLP([2, 8, 1], seed=0)
    with pytest.raises(FloatingPointError, match=r"at step \d+.*learning rate below 100"):
        nn.fit(model, X, y, optimizer=optim.SGD(model.parameters(), lr=100))
    assert all(np.isfinite(p.data).all() for p in model.parameters())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": y[1:]}, r"\(65, 2\) and \(64,\)"),
        ({"X": np.where(np.arange(65)[:, None] == 7, np.nan, X)}, "nan in row 7"),
        ({"y": np.array(["a", "b"])[y]}, "np.unique"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 1.5}, "epochs"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(network(), **options)


def test_another_models_optimizer_is_refused():
    with pytest.raises(ValueError, match="none of this model's"):
        nn.fit(network(), X, y, optimizer=optim.SGD(network().parameters()))


def test_a_loss_that_pairs_every_example_with_every_other_is_refused():
    model = nn.MLP([2, 1], seed=0)
    with pytest.raises(ValueError, match="every other"):
        nn.fit(model, X, y, lambda p, t: ((p - t) ** 2).mean())
    close(model(X).data, nn.MLP([2, 1], seed=0)(X).data)
    assert nn.fit(model, X, y, lambda p, t: ((p[:, 0] - t) ** 2).mean(), epochs=1).loss


def test_only_true_from_a_callback_stops_the_run():
    history = train(network(), epochs=3, callbacks=[lambda model, history: history.loss[-1]])
    assert len(history.loss) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_network_of_one_input_bends_away_from_zero(seed):
    x = np.linspace(-3, 3, 100)
    model = nn.MLP([1, 32, 1], seed=seed)
    adam = optim.Adam(model.parameters(), lr=0.01)
    history = nn.fit(model, x, np.sin(2 * x), nn.mse, adam, epochs=1000, batch_size=None)
    assert history.loss[-1] < 0.02  # from biases of 0 it stalls at 0.1


def test_given_weights_without_biases_get_none():
    model = nn.MLP.from_weights([[[1.0, 2.0]], [[1.0], [1.0]]])
    assert model([3.0]).item() == 9
