# Both stages of the paper's architecture at toy width, on the frames that ship with it.
#   depthmaster train smoke output=DIR
model:
  unet:
    block_out_channels: [32, 64, 64]
    down_block_types: [CrossAttnDownBlock2D, CrossAttnDownBlock2D, DownBlock2D]
    up_block_types: [UpBlock2D, CrossAttnUpBlock2D, CrossAttnUpBlock2D]
    layers_per_block: 1
    attention_head_dim: 2
    cross_attention_dim: 32
    use_linear_projection: true
  resolution: 96
data:
  frames: {kind: pairs, root: "${bundled:smoke-frames}"}
validation:  # the training frames: smoke shows that learning works, not that it carries over
  frames: {kind: pairs, root: "${bundled:smoke-frames}", limit: 4}
teacher: {name: vit_small_patch14_dinov2.lvd142m}
stage1:
  steps: 120
  learning_rate: 2e-3
  warmup_steps: 10
  schedule: linear
  batch_size: 4
  micro_batch_size: 4
  losses: {latent: 1, alignment: per_channel}
stage2:
  steps: 20
  learning_rate: 2e-4
  warmup_steps: 2
  schedule: linear
  batch_size: 4
  micro_batch_size: 4
  fourier: true
  losses: {pixel: 1, gradient: 1}
trainer: {cache: "${output}/cache", log_every: 10, checkpoint_every: 10, validate_every: 40}
