# What building and running weft needs. `./run` installs it in .conda/.
# Write each package as name, name=version or name=version=build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.1=cpu_mkl*
  - onednn=3.13  # only the baseline in bench/
  - libhwy=1.4
  - fmt=12
  - nlohmann_json=3.12
  - simdjson=4
  - yaml=0.2.5
  - oniguruma=6.9
  - libiconv=1
  - libutf8proc=2
  - libsentencepiece=0.2
  - libparquet=25.0.0
  - zlib=1
  - zstd=1
  - libcurl=8
  - openssl=3
  - xxhash=0.8
  - llama.cpp=9222=cpu*  # for its libggml-base; its programs are oracles in the tests
  - cpp-httplib=0.43
  - gxx_linux-64=15
  - cmake=4
  - ninja=1
  - ccache=4
  - mold=2
