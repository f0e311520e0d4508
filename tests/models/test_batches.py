import pytest
import torch
from rnnguard_models.batches import Batches, random_starts, sequential_starts, words_to_hide


def epoch(cut, length, batch_size, steps):
    tokens = torch.arange(length, dtype=torch.int32)
    return torch.stack(list(Batches(tokens, cut(length, batch_size, steps), steps, words_to_hide(tokens, 0))))


@pytest.mark.parametrize("cut", [random_starts, sequential_starts])
@pytest.mark.parametrize(("length", "batch_size", "steps"), [(1000, 3, 7), (84, 4, 7), (9, 16, 8), (50, 1, 1)])
def test_every_token_is_a_target_and_follows_its_input(cut, length, batch_size, steps):
    batches = epoch(cut, length, batch_size, steps)
    inputs, targets = batches[..., :-1], batches[..., 1:]
    assert inputs.shape[1:] == (batch_size, steps)
    assert torch.equal(targets, (inputs + 1) % length)
    assert targets.unique().tolist() == list(range(length))
    assert targets.numel() < length + batch_size * steps


def test_only_sequential_rows_continue_from_batch_to_batch():
    torch.manual_seed(0)
    sequential, shuffled = (epoch(cut, 1000, 3, 7) for cut in (sequential_starts, random_starts))
    assert torch.equal(sequential[1:, :, 0], sequential[:-1, :, -1])
    assert (shuffled[1:, :, 0] == shuffled[:-1, :, -1]).float().mean() < 0.1


def test_the_cuts_move_between_epochs():
    torch.manual_seed(0)
    assert len({int(sequential_starts(700, 2, 7)[0, 0]) % 7 for _ in range(50)}) == 7


def test_a_word_is_hidden_throughout_and_rare_ones_more_often():
    torch.manual_seed(0)
    rare, common = torch.arange(1, 1001).repeat(2, 1), torch.arange(1001, 2001).repeat(18, 1)
    words = torch.cat([rare, common])
    tokens, one_window = words.flatten(), torch.tensor([[0]])
    shown = Batches(tokens, one_window, len(tokens) - 1, words_to_hide(tokens, strength=2))[0].view_as(words)
    assert ((shown == 0) | (shown == words)).all()
    for rows, chance in ((shown[:2], 0.5), (shown[2:], 0.1)):
        assert (rows == rows[0]).all()
        assert (rows == 0).float().mean() == pytest.approx(chance, abs=0.04)
    assert words.all()  # the corpus itself is untouched
