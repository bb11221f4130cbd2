#pragma once

#include <map>
#include <string>

#include "weft/weights/file_tensor.h"

namespace weft {

/// The contents of an EasyDeL file. The file is a sequence of msgpack records [path, payload], and
/// each payload is one array or number, serialized by Flax.
struct EasyFile {
  /// The parameter arrays in their stored layout, keyed by paths such as "model/norm/kernel".
  std::map<std::string, FileTensor> arrays;

  /// The numeric config fields that the file records. They are never a complete config.
  std::map<std::string, double> config;

  bool has_optimizer_state = false;
};

/// Decides by the extension, or else by the first bytes: EasyDeL's files from 2023 have no
/// extension.
bool is_easy_file(const Path& path);

/// Validates every record against the file, without reading tensor data.
EasyFile read_easy_file(const Path& path);

}  // namespace weft
