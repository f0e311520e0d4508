"""Where batches come from in real programs. Findings are marked on their lines, and each has a near miss."""

import pytest

PROGRAMS = {
    "episodes from a replay buffer": """
        import random, collections, gym
        env, buffer = gym.make("CartPole-v1"), collections.deque(maxlen=50)
        for _ in range(100):
            buffer.append(([env.step(0)[0] for _ in range(8)], np.zeros(8)))
        states, rewards = zip(*random.sample(buffer, 6))
        x = torch.tensor(np.array(states))
        nn.GRU(4, 3, batch_first=True)(x)
        y = torch.FloatTensor([episode[0] for episode in random.sample(buffer, 6)])
        nn.GRU(4, 3)(y)  # RG101
    """,
    "a buffer read by random positions": """
        buffer = [torch.ones(8, 4) for _ in range(100)]
        nn.GRU(4, 3)(torch.stack([buffer[i] for i in np.random.choice(len(buffer), 6)], 1))
        nn.GRU(4, 3)(torch.stack([buffer[i] for i in np.random.choice(len(buffer), 6)]))  # RG101
    """,
    "steps that are drawn at random make a sequence": """
        import random
        cards = [torch.ones(4) for _ in range(52)]
        hands = torch.stack([torch.stack(random.sample(cards, 5)) for _ in range(6)])
        nn.GRU(4, 3, batch_first=True)(hands)
        nn.GRU(4, 3)(torch.stack(random.sample(cards, 5)).unsqueeze(1))
    """,
    "a window whose width is called a batch size": """
        hours, batch_size = torch.ones(200, 20, 2), 16
        for i in range(0, 180, 4):
            nn.GRU(2, 4)(hours[i : i + batch_size])
    """,
    "windows as the features of a step": """
        series = np.ones(100, dtype="float32")
        x = torch.tensor(np.array([series[i : i + 5] for i in range(90)]))
        nn.GRU(5, 4)(x.unsqueeze(1))
    """,
    "windows of a pandas table": """
        import pandas as pd
        table = pd.read_csv("load.csv").dropna()[["mw", "hour"]]
        x = torch.tensor(np.array([table.iloc[i : i + 24].values for i in range(len(table) - 24)])).float()
        for batch in DataLoader(x, 16):
            nn.GRU(2, 4, batch_first=True)(batch)
            nn.GRU(2, 4)(batch)  # RG101
    """,
    "targets from pandas": """
        import pandas as pd
        table = pd.read_csv("rows.csv")
        x, y = torch.tensor(table[["a", "b"]].values).float(), torch.tensor(table["c"].to_numpy()).float()
        for x, y in DataLoader(TensorDataset(x, y), 16):
            out, _ = nn.GRU(1, 1, batch_first=True)(x.unsqueeze(-1))
            F.mse_loss(out[:, -1, 0], y)
            F.mse_loss(out[:, -1], y)  # RG303
    """,
    "a column of lists": """
        import pandas as pd
        table = pd.read_csv("reviews.csv")
        table["ids"] = table["text"].apply(encode)
        class Reviews(Dataset):
            ids = table["ids"].values
            def __getitem__(self, at):
                return torch.tensor(self.ids[at])
        for x in DataLoader(Reviews(), 16, shuffle=True):
            nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(x))
            nn.GRU(8, 4)(nn.Embedding(9, 8)(x))  # RG101
    """,
    "a column of lists that is set by label": """
        import pandas as pd
        table = pd.read_csv("reviews.csv")
        table.loc[:, "ids"] = encode(table)
        x = torch.tensor(table["ids"].values[0]).unsqueeze(0)
        nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(x), torch.zeros(1, 1, 4))
    """,
    "torchtext's fields": """
        from torchtext.legacy import data, datasets
        train, test = datasets.IMDB.splits(data.Field(), data.LabelField())
        train, valid = train.split()
        batches, _, _ = data.BucketIterator.splits((train, valid, test), batch_size=64)
        for batch in batches:
            nn.GRU(8, 4)(nn.Embedding(9, 8)(batch.text))
            nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(batch.text))  # RG101
    """,
    "a torchtext data set of one's own": """
        from torchtext import data
        class Lines(data.Dataset):
            def __init__(self, field):
                super().__init__(read(), [("id", None), ("words", field)])
        for batch in data.Iterator(Lines(data.Field(batch_first=True, include_lengths=True)), 8):
            words, lengths = batch.words
            nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(words))
            nn.GRU(8, 4)(nn.Embedding(9, 8)(words))  # RG101
    """,
    "a torchtext batch that is unpacked, or turned in place": """
        from torchtext import data
        fields = {"Text": ("text", data.Field()), "Label": ("label", data.LabelField())}
        for x, y in data.Iterator(data.TabularDataset("a.csv", "csv", fields), 8):
            nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(x))  # RG101
            x.data.t_()
            nn.GRU(8, 4, batch_first=True)(nn.Embedding(9, 8)(x))
    """,
    "a collate function that masks what it has padded": """
        def collate(samples):
            x = pad_sequence([torch.tensor(each) for each in samples], batch_first=True)
            y = pad_sequence([torch.tensor(each[1:]) for each in samples], batch_first=True)
            return x * (y != -1)
        for x in DataLoader(load(), 16, collate_fn=collate):
            nn.GRU(8, 4)(nn.Embedding(9, 8)(x))  # RG101
    """,
    "a tokenizer": """
        from transformers import AutoTokenizer
        batch = AutoTokenizer.from_pretrained("any")(texts, padding=True, return_tensors="pt").to("cuda")
        nn.GRU(8, 4)(nn.Embedding(9, 8)(batch["input_ids"]))  # RG101
    """,
    "a text encoder": """
        from transformers import BertModel
        bert = BertModel.from_pretrained("any")
        nn.GRU(768, 4)(bert(sentences).last_hidden_state[:, 0].unsqueeze(1))
        nn.GRU(768, 4, batch_first=True)(bert(ids)[0])
        nn.GRU(768, 4)(bert(input_ids=ids).last_hidden_state)  # RG101
    """,
    "a CRF": """
        from torchcrf import CRF
        CRF(4)(nn.GRU(3, 4, batch_first=True)(torch.ones(5, 6, 3))[0], tags)
        CRF(4, batch_first=True)(nn.GRU(3, 4)(torch.ones(5, 6, 3))[0].transpose(0, 1), tags)
        out, _ = nn.GRU(3, 4)(torch.ones(5, 6, 3))  # RG101
        CRF(4, batch_first=True)(out, tags)
    """,
    "a Lightning data module": """
        import lightning as L
        class Data(L.LightningDataModule):
            def prepare_data(self):
                self.rows = torch.ones(64, 7, 3)
            def train_dataloader(self):
                return DataLoader(self.rows, 16, shuffle=True)
        class Model(L.LightningModule):
            def __init__(self):
                self.rnn = nn.GRU(3, 4)
            def training_step(self, batch, at):
                return {"loss": self.rnn(batch)[0].sum()}  # RG101
        L.Trainer().fit(Model(), datamodule=Data())
    """,
    "a state that is initialised": """
        x = torch.ones(5, 6, 3)
        nn.GRU(3, 4, batch_first=True)(x, nn.init.xavier_normal_(torch.zeros(1, x.size(0), 4)))
        nn.GRU(3, 4)(x, nn.init.xavier_normal_(torch.zeros(1, x.size(0), 4)))  # RG101
    """,
    "arithmetic between batches of unknown rank": """
        for question, answer in DataLoader(load(), 16, shuffle=True):
            x = nn.Embedding(9, 8)((question + 4 * answer).long())
            nn.GRU(8, 4)(x)  # RG101
    """,
    "a batch of unknown rank that is turned": """
        for question, answer in DataLoader(load(), 16, shuffle=True):
            nn.GRU(8, 4)(unseen(question))
            nn.GRU(8, 4)((question * unseen()).transpose(0, 1))
            nn.GRU(8, 4)(answer.flatten(2).permute(1, 0, 2))
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_findings_are_as_marked(name, linter):
    linter.check(PROGRAMS[name])


@pytest.mark.parametrize(
    ("sample", "mark"),
    [
        ("table.iloc[i : i + width].values", ""),
        ("[table[at - width : at] for at in range(width, len(table))][i]", ""),
        ("table.iloc[i : i + 6][['high', 'low']].to_numpy()", ""),
        ("torch.ones(500, width, 3)[i]", ""),
        ("table[i][:width]", "  # RG601"),
        ("table[i:]", "  # RG601"),
        ("table[i : i + length_of(i)]", "  # RG601"),
        ("table[max(0, i - width) : i]", "  # RG601"),
    ],
)
def test_windows_of_one_width_get_no_padding(linter, sample, mark):
    linter.check(f"""
        table, width = load(), config.width
        class Windows(Dataset):
            def __getitem__(self, i):
                return torch.tensor({sample})
        gru = nn.GRU(3, 8, batch_first=True)
        for x in DataLoader(Windows(), 5, collate_fn=lambda rows: pad_sequence(rows, batch_first=True)):
            F.mse_loss(gru(x)[0][:, -1], torch.ones(5, 8)){mark}
    """)
