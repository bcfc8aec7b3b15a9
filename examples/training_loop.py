"""A training loop on variable-length batches, with the watch added.

python -m examples.training_loop
"""

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import shapeguard as sg

VOCABULARY, WIDTH = 20, 16


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, tokens, mask):
        hidden = self.embed(tokens).tanh() * mask[..., None]
        return self.head(hidden.sum(1) / mask.sum(1, keepdim=True))


def make_dataset(count):
    """The label says whether a sequence is drawn from the upper half of the vocabulary."""
    half = VOCABULARY // 2
    lengths, labels = torch.randint(3, 40, (count,)).tolist(), torch.randint(2, (count,))
    return [
        (torch.randint(half, (length,)) + half * label, label)
        for length, label in zip(lengths, labels, strict=True)
    ]


def collate(samples):
    sequences, labels = zip(*samples, strict=True)
    mask = pad_sequence([torch.ones(len(each)) for each in sequences], batch_first=True)
    return pad_sequence(sequences, batch_first=True), mask, torch.stack(labels)


def main():
    torch.manual_seed(0)
    loader = DataLoader(make_dataset(97), batch_size=8, shuffle=True, collate_fn=collate)
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

    watch = sg.watch(model)  # the added line

    for epoch in range(1, 4):
        for tokens, mask, labels in loader:
            loss = nn.functional.cross_entropy(model(tokens, mask), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")
    print(watch.report())

    watch.freeze()
    tokens, mask, _ = next(iter(loader))
    try:
        model(tokens, mask[:, :1])  # this would broadcast, and train on nonsense
    except sg.GuardFailure as error:
        print(f"Refused: {error}")

    learned = {"dynamic_shapes": watch.dynamic_shapes(), "where": watch.where()}
    print(sg.verify(model, (tokens, mask), **learned))
    print(sg.export(model, (tokens, mask), **learned))


if __name__ == "__main__":
    main()
