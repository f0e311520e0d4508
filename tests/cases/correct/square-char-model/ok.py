import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset

TEXT = "a red hen sat on a stone and ate ten dates " * 3 + "hold on, " * 2
TEXT = TEXT.replace(",", "") + "i"
ALPHABET = sorted(set(TEXT))
SIZE = len(ALPHABET)


class Snippets(Dataset):
    def __len__(self):
        return 3 * SIZE

    def __getitem__(self, i):
        ids = torch.tensor([ALPHABET.index(ch) for ch in TEXT[3 * i:3 * i + SIZE + 1]])
        return ids[:-1], ids[1:]


torch.manual_seed(7)
rnn, decode = nn.RNN(SIZE, 20), nn.Linear(20, SIZE)
opt = torch.optim.SGD([*rnn.parameters(), *decode.parameters()], lr=0.5)
for x, y in DataLoader(Snippets(), batch_size=SIZE):
    hidden, _ = rnn(F.one_hot(x.T, SIZE).float())
    loss = F.cross_entropy(decode(hidden).permute(1, 2, 0), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
