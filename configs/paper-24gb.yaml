# The paper's recipe for one 24 GB GPU: low-rank adapters, one sample at a time, recomputed activations.
extends: paper
lora_rank: 64
stage1: {micro_batch_size: 1, learning_rate: 1e-4}
stage2: {learning_rate: 1e-5}
trainer: {gradient_checkpointing: true}
