"""CUDA C++ sources, a file for each stage. `gpufp.device.Kernel` loads them."""
