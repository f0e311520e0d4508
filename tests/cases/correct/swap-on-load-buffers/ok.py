import copy
import torch
from torch import nn

torch.manual_seed(0)
torch.__future__.set_swap_module_params_on_conversion(True)
try:
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    print(nn.GRUCell(4, 2)(model(torch.randn(5, 3))).sum().item())
finally:
    torch.__future__.set_swap_module_params_on_conversion(False)
