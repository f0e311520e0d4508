"""Several scripts that use one faulty model."""

MODEL = """
class Model(nn.Module):
    def __init__(self):
        self.gru, self.head = nn.GRU(3, 8, batch_first={}), nn.Linear(8, 1)
    def forward(self, x):
        out, _ = self.gru(x){}
        return self.head(out[{}]){}
"""
TRAINING = """
from model import Model
model = Model()
for x, y in DataLoader(TensorDataset(torch.zeros(40, 20, 3), torch.zeros(40, 1)), batch_size=4, shuffle=True):
    F.mse_loss(model(x), y).backward()
"""


def test_a_trial_on_random_numbers_does_not_blame_the_layer_for_a_wrong_index(linter):
    trial = "if __name__ == '__main__':\n    print(Model()(torch.randn(10, 5, 3)))"
    linter.check({"model.py": MODEL.format(True, "", "-1", "  # RG103") + trial, "train.py": TRAINING})


def test_a_swap_is_reported_once_though_another_script_gives_one_sample_at_a_time(linter):
    playing = "from model import Model\nmodel = Model()\nfor _ in range(100):\n    model(torch.zeros(1, 20, 3))"
    linter.check({"model.py": MODEL.format(False, "  # RG101", ":, -1", ""), "train.py": TRAINING, "play.py": playing})


def test_a_wrong_index_with_evidence_of_its_own_is_reported_beside_a_swap(linter):
    model = MODEL.format(False, "  # RG101", ":, -1", "  # RG103")
    trial = "from model import Model\nseq_len, batch_size = 20, 4\nModel()(torch.randn(seq_len, batch_size, 3))"
    linter.check({"model.py": model, "train.py": TRAINING, "trial.py": trial})
