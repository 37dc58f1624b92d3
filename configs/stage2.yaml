# Stage 2 alone: pixel MSE and the gradient loss, with the Fourier block.
#   depthmaster train stage2 output=DIR model.base=STAGE1/final data.hypersim.root=FOLDER data.vkitti.root=FOLDER
extends: paper
model: {base: null}
stage1: {steps: 0}
stage2:
  losses: {gradient: 0.02, penalty: huber}  # on an error of 0.01, this pulls as hard as the authors' penalty
