"""Small language models, and a beam search over one, as people write them."""

import math

import torch
from torch import nn

WORDS, WIDTH, HEADS = 50, 32, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.register_buffer("mask", torch.ones(64, 64).tril().view(1, 1, 64, 64))

    def forward(self, x):
        batch, time, _ = x.shape
        q, k, v = self.qkv(x).split(WIDTH, dim=2)
        q = q.view(batch, time, HEADS, -1).transpose(1, 2)
        k = k.view(batch, time, HEADS, -1).transpose(1, 2)
        v = v.view(batch, time, HEADS, -1).transpose(1, 2)
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.mask[:, :, :time, :time] == 0, -math.inf)
        heads = (scores.softmax(-1) @ v).transpose(1, 2).contiguous()
        x = x + self.out(heads.view(batch, time, WIDTH))
        return x + self.mlp(x)


class Language(nn.Module):
    def __init__(self, make_block):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(64, WIDTH)
        self.blocks = nn.Sequential(make_block(), make_block())
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        places = torch.arange(tokens.size(1)).unsqueeze(0)
        return self.head(self.blocks(self.words(tokens) + self.places(places)))


def torchs_block():
    return nn.TransformerEncoderLayer(WIDTH, HEADS, 64, dropout=0.0)


def beam_search(model, prompts, beams=3, length=8):
    batch = len(prompts)
    tokens = prompts.repeat_interleave(beams, dim=0)
    scores = torch.zeros(batch, beams)
    scores[:, 1:] = -math.inf
    for _ in range(length):
        logs = model(tokens)[:, -1].log_softmax(-1)
        totals = (scores.view(-1, 1) + logs).view(batch, beams * WORDS)
        scores, best = totals.topk(beams, dim=1)
        parents = best // WORDS + torch.arange(batch)[:, None] * beams
        tokens = torch.cat([tokens[parents.flatten()], (best % WORDS).view(-1, 1)], dim=1)
    winners = scores.argmax(1)[:, None, None].expand(-1, 1, tokens.size(1))
    return tokens.view(batch, beams, -1).gather(1, winners).squeeze(1)


class Convolutional(nn.Module):
    """LeNet, with a squeeze-and-excite gate and a channel shuffle."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)
        self.gate, self.head = nn.Linear(16, 16), nn.Linear(400, 10)

    def forward(self, x):
        x = torch.max_pool2d(self.first(x).relu(), 2)
        batch, channels, height, width = x.shape
        x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2).reshape(x.shape)
        x = torch.max_pool2d(self.second(x).relu(), 2)
        x = x * self.gate(x.mean((2, 3))).sigmoid().view(batch, -1, 1, 1)
        return self.head(x.view(-1, 400))


class Patches(nn.Module):
    """A vision transformer."""

    def __init__(self):
        super().__init__()
        self.embed, self.token = nn.Linear(64, WIDTH), nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.block, self.head = Block(), nn.Linear(WIDTH, 10)

    def forward(self, x):
        patches = x.reshape(len(x), 4, 8, 4, 8).permute(0, 1, 3, 2, 4).reshape(len(x), 16, 64)
        x = torch.cat([self.token.expand(len(x), -1, -1), self.embed(patches)], dim=1)
        return self.head(self.block(x)[:, 0])


def train(model, inputs, labels):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        scores = model(inputs)
        nn.functional.cross_entropy(scores.view(-1, scores.size(-1)), labels.view(-1)).backward()
        optimizer.step()
    chosen = scores.log_softmax(-1).gather(-1, labels[..., None]).squeeze(-1)
    return chosen.mean(), (scores.argmax(-1) == labels).float().mean()
