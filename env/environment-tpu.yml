# What a build for TPUs has in place of environment.yml's packages, or beside them. The versions are
# those of PyTorch/XLA, which is in requirements-tpu.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.9.1=cpu_mkl*
  - libparquet=24
  - llama.cpp=8646=cpu*  # the last with this libtorch's MKL
  - python=3.12
  - pytorch=2.9.1=cpu_mkl*
  - numpy=2
  - absl-py
  - pyyaml
  - requests
  - pip
