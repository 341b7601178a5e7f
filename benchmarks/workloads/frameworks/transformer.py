# Workload: a small Transformer, whose many short operators and modules make recording them cost the most.
# %% setup
import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 4, enable_nested_tensor=False)
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(4, 32, 64)

# %% profile
for step in range(30):
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
