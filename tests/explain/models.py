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
