# What the wheel is built with, beside environment.yml's packages. libtorch is left out: PyPI's
# takes its place. Keep CUDA's version that of the releases in scripts/wheel/torch-releases.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-64=2.28  # the oldest glibc that PyPI's torch runs on
  - _openmp_mutex=4.5=*kmp_llvm  # makes libgomp.so.1 LLVM's runtime, as in a checkout
  - cuda-nvcc-impl=13.0
  - patchelf=0.19
  - python=3.13
  - pip
  - hatchling=1
