"""What turns a rule into `update(params, grads)`: tracing, kernels, trees and checkpoints."""
