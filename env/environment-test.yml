# Test libraries, oracles and linters. `./run test` adds them to environment.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gtest=1.17
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - transformers=5.9
  - tokenizers=0.22
  - datasets=5
  - jinja2=3
  - python-xxhash=3
  - msgpack-python=1
  - pip
  - matplotlib-base=3
  - psutil
  - nbclient
  - ipykernel
  - pydantic=2
  - openai=2
  - absl-py
  - distro
  - pytest=9
  - pytest-xdist=3
  - clang-tools=22
  - clang-22  # for the built-in headers that clang-tidy needs
  - ruff=0.16
  - mypy=1.20
