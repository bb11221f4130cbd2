// The input is a safetensors file, or the index of some shards.

#include "weft/weights/safetensors.h"

#include "tensors.h"

void weft::fuzz::try_input(std::string_view bytes) {
  const Path path = as_file(bytes);
  if (bytes.starts_with('{')) accepts([&] { safetensors::read_index(path); });
  const auto file = std::make_shared<const InputFile>(path);
  for (const auto& [info, place] : safetensors::read_header(*file)) {
    read_values({info, file, {place}});
  }
}
