# Adapts a trained model to a pairs folder. With a fixed range it learns to predict metres:
#   depthmaster train finetune output=DIR data.own.root=FOLDER encoding.curve=log encoding.near_metres=0.03 encoding.far_metres=4
# The learning rate suits compact. For model.base=released, set stage2.learning_rate=3e-6.
model:
  base: compact
data:
  own: {kind: pairs}
validation:
  own: {kind: pairs, limit: 100}
stage2:
  steps: 400
  learning_rate: 5e-4
  warmup_steps: 20
  schedule: linear
  batch_size: 8
  micro_batch_size: 8
  losses: {pixel: 1, gradient: 4}
trainer: {checkpoint_every: 100, validate_every: 200}
