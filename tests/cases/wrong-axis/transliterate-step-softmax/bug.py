import torch
import torch.nn as nn

SRC, TGT, HID = 26, 30, 18


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(TGT, HID)
        self.gru = nn.GRU(HID, HID)
        self.out = nn.Linear(HID, TGT)
        self.softmax = nn.LogSoftmax(dim=0)

    def forward(self, prev, hidden):
        output, hidden = self.gru(self.embedding(prev).unsqueeze(0), hidden)
        return self.softmax(self.out(output[0])), hidden


torch.manual_seed(12)
src_embedding, encoder, decoder = nn.Embedding(SRC, HID), nn.GRU(HID, HID), Decoder()
everything = nn.ModuleList([src_embedding, encoder, decoder])
opt = torch.optim.SGD(everything.parameters(), lr=0.1)
nll = nn.NLLLoss()
word_len, batch = 7, 12
for n_iter in range(4):
    latin = torch.randint(SRC, (word_len, batch))
    cyrillic = latin + 2
    _, hidden = encoder(src_embedding(latin))
    prev, loss = torch.zeros(batch, dtype=torch.long), 0
    for di in range(word_len):
        logp, hidden = decoder(prev, hidden)
        loss = loss + nll(logp, cyrillic[di])
        prev = cyrillic[di]
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(n_iter, round(loss.item() / word_len, 4))
