# What a build for NVIDIA GPUs has in place of environment.yml's packages, or beside them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - libparquet=24
  - llama.cpp=8646=cpu*  # the last with this libtorch's MKL
  - cuda-nvcc=13.0
  - libcublas-dev=13
  - gtest=1.17
