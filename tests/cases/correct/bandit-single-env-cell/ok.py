import torch
import torch.nn as nn
import torch.nn.functional as F

ARMS = 3


class Gambler(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(ARMS + 1, 10)
        self.actor = nn.Linear(10, ARMS)
        self.critic = nn.Linear(10, 1)

    def forward(self, last, state):
        h, c = self.cell(last, state)
        return F.softmax(self.actor(h), dim=0), self.critic(h), (h, c)


torch.manual_seed(222)
agent = Gambler()
opt = torch.optim.Adam(agent.parameters(), lr=0.01)
payout, last, state = torch.rand(ARMS), torch.zeros(ARMS + 1), None
for trial in range(4):
    logps, values, rewards = [], [], []
    for pull in range(8):
        probs, value, state = agent(last, state)
        arm = torch.multinomial(probs, 1)
        reward = torch.bernoulli(payout[arm])
        last = torch.cat([F.one_hot(arm[0], ARMS).float(), reward])
        logps.append(probs[arm].log())
        values.append(value)
        rewards.append(reward)
    advantage = torch.cat(rewards) - torch.cat(values)
    loss = (advantage.pow(2) - torch.cat(logps) * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    state = tuple(s.detach() for s in state)
    print(trial, f"{loss.item():.4f}")
