"""CUDA tensors in one launch. The rule's graph becomes PTX, which the driver compiles."""
