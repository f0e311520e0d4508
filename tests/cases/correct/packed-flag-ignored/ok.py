import torch
import torch.nn as nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader


class Valence(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(9, 12, bidirectional=True)
        self.out = nn.Linear(24, 1)

    def forward(self, faces, n_frames):
        packed = pack_padded_sequence(faces, n_frames, batch_first=True, enforce_sorted=False)
        y, _ = pad_packed_sequence(self.rnn(packed)[0], batch_first=True, total_length=faces.size(1))
        return self.out(y)[..., 0]


def collate(clips):
    return pad_sequence(clips, batch_first=True), torch.tensor([len(c) for c in clips])


torch.manual_seed(20)
clips = [torch.randn(5 + i % 8, 9) for i in range(22)]
model = Valence()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for faces, n_frames in DataLoader(clips, batch_size=6, shuffle=True, collate_fn=collate):
    valid = torch.arange(faces.size(1)) < n_frames[:, None]
    loss = nn.functional.mse_loss(model(faces, n_frames)[valid], faces[..., 0].tanh()[valid])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
