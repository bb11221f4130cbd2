# What `./run lint` compiles the GPU's code with. Keep CUDA's version that of environment-cuda.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-nvcc-impl=13.0
  - libcublas-dev=13
  - nccl=2
