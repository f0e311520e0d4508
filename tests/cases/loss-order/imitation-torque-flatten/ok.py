import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

N_JOINTS = 3


class Imitator(nn.Module):
    def __init__(self, obs_dim):
        super().__init__()
        self.pre = nn.Linear(obs_dim, 16)
        self.core = nn.LSTM(16, 16)
        self.torque = nn.Linear(16, N_JOINTS)

    def forward(self, obs):
        z, _ = self.core(self.pre(obs).tanh().permute(1, 0, 2))
        return self.torque(z)


def cloning_loss(pred, expert):
    pred = pred.transpose(0, 1).reshape(-1, N_JOINTS)
    return nn.functional.mse_loss(pred, expert.reshape(-1, N_JOINTS))


torch.manual_seed(113)
observations = torch.randn(28, 11, 6)
torques = (observations @ torch.randn(6, N_JOINTS)).tanh()
policy = Imitator(6)
opt = torch.optim.Adam(policy.parameters(), lr=0.01)
for obs, expert in DataLoader(TensorDataset(observations, torques), batch_size=7, shuffle=True):
    loss = cloning_loss(policy(obs), expert)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"bc loss {loss.item():.4f}")
