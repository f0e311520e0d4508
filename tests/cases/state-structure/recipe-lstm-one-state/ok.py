import torch
import torch.nn as nn
import torch.nn.functional as F


class Recipe(nn.Module):
    def __init__(self):
        super().__init__()
        self.pantry = nn.Linear(10, 14)
        self.word = nn.Embedding(22, 7)
        self.lstm = nn.LSTM(7, 14, batch_first=True)
        self.out = nn.Linear(14, 22)

    def forward(self, ingredients, text):
        start = self.pantry(ingredients).unsqueeze(0)
        y, _ = self.lstm(self.word(text), (start, torch.zeros_like(start)))
        return self.out(y)


torch.manual_seed(61)
cook = Recipe()
opt = torch.optim.Adam(cook.parameters(), 0.01)
for _ in range(3):
    have, text = torch.rand(5, 10).round(), torch.randint(0, 22, (5, 9))
    loss = F.cross_entropy(cook(have, text[:, :-1]).transpose(1, 2), text[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
