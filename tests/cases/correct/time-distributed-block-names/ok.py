import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class FrameEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(12, 4)

    def forward(self, images):
        batch_size = images.size(0)
        return self.linear(images.view(batch_size, -1))


encoder, lstm, head = FrameEncoder(), nn.LSTM(4, 8), nn.Linear(8, 2)
video = torch.randn(6, 3, 2, 2)
out, _ = lstm(encoder(video))
loss = F.cross_entropy(head(out[-1:]), torch.tensor([1]))
loss.backward()
print(loss.item())
