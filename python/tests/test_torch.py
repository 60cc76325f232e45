from datetime import date

import pyarrow as pa
import pytest

import pymillrace as mr
from pymillrace import ops

torch = pytest.importorskip("torch")

from torch.utils.data import DataLoader  # noqa: E402

from pymillrace.torch import BatchDataset  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*(multi-threaded|worker processes)")


def rows_of(batches):
    return [row for batch in batches for row in batch["row"].tolist()]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["no workers", "forked", "spawned and kept"],
)
def test_each_epoch_has_every_row_once_in_a_new_order(options, fitted, table, expected):
    batches = BatchDataset(fitted.transform(table), 64)
    loader = DataLoader(batches, batch_size=None, **options)
    first, second = list(loader), rows_of(loader)
    assert sorted(rows_of(first)) == sorted(second) == list(range(1000))
    assert rows_of(first) != second
    assert all(batch["user"].tolist() == expected["user"].take(batch["row"].tolist()).to_pylist() for batch in first)
    batches.set_epoch(1)
    assert rows_of(loader) == second


@pytest.mark.parametrize(("size", "drop_last", "workers"), [(111, False, 0), (167, True, 0), (83, False, 2)])
def test_ranks_share_the_rows_and_take_equal_steps(size, drop_last, workers, features):
    ranks = [BatchDataset(features, size, drop_last=drop_last, rank=rank, world_size=3) for rank in range(3)]
    epochs = [list(DataLoader(batches, batch_size=None, num_workers=workers)) for batches in ranks]
    rows = [row for epoch in epochs for row in rows_of(epoch)]
    assert len({len(epoch) for epoch in epochs}) == 1
    assert len(rows) == len(set(rows)) == (3 * size if drop_last else 1000)


def test_a_worker_that_never_started_does_not_put_later_epochs_out_of_step(features):
    def fail_second(worker):
        if worker == 1:
            raise RuntimeError("no start")

    batches = BatchDataset(features, 500)
    with pytest.raises(RuntimeError, match="no start"):
        list(DataLoader(batches, batch_size=None, num_workers=2, worker_init_fn=fail_second))
    assert sorted(rows_of(DataLoader(batches, batch_size=None, num_workers=2))) == list(range(1000))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_process_group_may_be_made_after_the_dataset(context, features, monkeypatch):
    batches = BatchDataset(features, shuffle=False)
    for name, answer in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda answer=answer: answer)
    loader = DataLoader(batches, batch_size=None, num_workers=1, multiprocessing_context=context)
    assert rows_of(batches) == rows_of(loader) == list(range(500, 1000))


def test_torchrun_names_the_rank(features, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert rows_of(BatchDataset(features, shuffle=False, columns=["row"])) == list(range(500, 1000))


def test_lists_missing_values_and_dates_become_tensors():
    dataset = mr.Dataset(
        {
            "fixed": pa.array([[1, 2], None], pa.list_(pa.int32(), 2)),
            "ragged": [[1.0, 2.0], [3.0]],
            "flag": [True, None],
            "day": [date(1970, 1, 2), date(1970, 1, 3)],
            "text": ["a", "b"],
        }
    )
    with pytest.raises(mr.MillraceError, match='column "text" makes no tensor'):
        BatchDataset(dataset)
    [batch] = BatchDataset(dataset, shuffle=False, columns=["fixed", "ragged", "flag", "day"])
    assert {name: tensor.tolist() for name, tensor in batch.items()} == {
        "fixed": [[1, 2], [0, 0]],
        "fixed__valid": [[True, True], [False, False]],
        "ragged__values": [1, 2, 3],
        "ragged__offsets": [0, 2, 3],
        "flag": [True, False],
        "flag__valid": [True, False],
        "day": [1, 2],
    }


def test_a_model_learns(clicks):
    workflow = mr.Workflow((["item"] >> ops.Categorify()) + (["item"] >> ops.Derive("x % 2") >> ops.Rename(name="odd")))
    loader = DataLoader(BatchDataset(workflow.fit_transform(clicks), 100), batch_size=None)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(*ops.get_embedding_sizes(workflow)["item"]), torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    losses = []
    for _ in range(3):
        for batch in loader:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                model(batch["item"])[:, 0], batch["odd"].float()
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert losses[0] > 0.5 > 0.05 > losses[-1]
