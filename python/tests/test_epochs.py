"""The count behind BatchDataset, which needs no PyTorch."""

from pymillrace._epochs import Epochs


def test_workers_of_passes_that_overlap_or_never_fill_agree():
    epochs = Epochs()
    arrivals = [("abandoned", 0), ("first", 1), ("second", 0), ("second", 1), ("first", 0), ("first", 1), ("first", 0)]
    assert [epochs.join(0, key, worker, 2) for key, worker in arrivals] == [0, 1, 2, 2, 1, 3, 3]


def test_each_rank_counts_for_itself_from_the_epoch_that_was_set():
    epochs = Epochs()
    epochs.set_next(0, 7)
    assert [epochs.join(rank, "", 0, 1) for rank in [0, 0, 1, 0, 1]] == [7, 8, 7, 9, 8]
