# Workload: a cell that is only Lightning's trainer.fit(), on a small network (CPU, no network). 192 steps.
# %% setup
import lightning as L
import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1))

    def training_step(self, batch):
        return self.net(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


model, loader, profiler = Model(), torch.utils.data.DataLoader(torch.randn(4096, 512), batch_size=64), None
options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}

# %% profile
L.Trainer(max_epochs=3, profiler=profiler, **options).fit(model, loader)
