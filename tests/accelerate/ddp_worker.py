"""One of two processes that train under DDP on loopback. It takes a shared file and its rank."""

import copy
import os
import sys

import torch
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.nn import GCN

import stridewise as sw

if __name__ == "__main__":
    store, rank = sys.argv[1], int(sys.argv[2])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = GCN(64, 64, num_layers=2).double()
    torch.manual_seed(rank)
    given = torch.randn(500, 64).double(), torch.randint(500, (2, 40_000))

    def parallel(module):
        return DistributedDataParallel(module, bucket_cap_mb=0.5)

    gradients = []
    for wrap in (
        parallel,
        lambda module: parallel(sw.accelerate(module, report=True)),
        lambda module: sw.accelerate(parallel(module), report=True),
    ):
        wrapped = wrap(copy.deepcopy(model))
        for _ in range(3):
            wrapped(*given).square().sum().backward()
        gradients.append([x.grad for x in wrapped.parameters()])
    torch.testing.assert_close(gradients[1:], gradients[:1] * 2)
    torch.distributed.destroy_process_group()
