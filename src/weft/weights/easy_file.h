#pragma once

#include <map>
#include <string>

#include "weft/weights/file_tensor.h"

namespace weft {

/// What one of EasyDeL's files holds. It is a run of msgpack records [path, payload], and each
/// payload is what Flax's serializer makes of one array or number.
struct EasyFile {
  /// The arrays among the parameters, by paths such as "model/norm/kernel", as they are stored.
  std::map<std::string, FileTensor> arrays;

  /// The numbers that it records of the model's config. They are never a whole config.
  std::map<std::string, double> config;

  bool has_optimizer_state = false;
};

/// By its name, or else by its first bytes, since EasyDeL gave its files no ending in 2023.
bool is_easy_file(const Path& path);

/// Checks every record against the file, and reads no values.
EasyFile read_easy_file(const Path& path);

}  // namespace weft
