#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/model/stored_tensor.h"

namespace weft {

class ConfigReader;
class WeightFormat;

/// By tensor name.
using WeightFormats = std::map<std::string, const WeightFormat*>;

/// How a published model's files are quantized: its "quantization_config".
struct Quantization {
  enum class Method { none, fp8, mxfp4, nf4 };

  /// Another method is an InputError.
  static Quantization of(const ConfigReader& config);

  /// The format that a file holds the tensor in, or null.
  const WeightFormat* format_of(const StoredTensor& tensor) const;
  /// For a matrix with that many columns.
  const WeightFormat& fp8_format_for(int64_t width) const;

  Method method = Method::none;
  Shape fp8_tile;                    ///< the rows and columns that share a scale; empty for all
  std::vector<std::string> skipped;  ///< modules that are not quantized
  /// What the files hold. Until they are read, `format_of` goes by the config.
  std::optional<WeightFormats> found;
};

}  // namespace weft
