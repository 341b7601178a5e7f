# Workload: a cell that is only generate(), on a model so small that Python is most of a token (CPU, no network).
# %% setup
import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
torch.set_num_threads(1)
config = GPT2Config(vocab_size=2000, n_embd=256, n_layer=4, n_head=4, eos_token_id=None, pad_token_id=0)
model, prompt = GPT2LMHeadModel(config).eval(), torch.ones(1, 16, dtype=torch.long)

# %% profile
model.generate(prompt, max_new_tokens=300);
