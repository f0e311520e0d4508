import torch
from torch import nn

digits = torch.randint(1, 10, (64, 7))
answers = torch.cat([torch.zeros(64, 1, dtype=torch.long), digits * 3 % 10], 1)
embed, head = nn.Embedding(10, 16), nn.Linear(16, 10)
encoder, decoder = nn.TransformerEncoderLayer(16, 2, 32), nn.TransformerDecoderLayer(16, 2, 32)
for i in range(0, 64, 16):
    source, target = digits[i : i + 16].t(), answers[i : i + 16].t()
    mask = nn.Transformer.generate_square_subsequent_mask(7)
    logits = head(decoder(embed(target[:-1]), encoder(embed(source)), tgt_mask=mask))
    nn.functional.cross_entropy(logits.reshape(-1, 10), target[1:].reshape(-1)).backward()
