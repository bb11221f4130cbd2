#pragma once

#include <string>

#include "weft/base/files.h"

namespace weft {

/// What huggingface_hub's environment variables say, with its defaults.
struct HubSettings {
  std::string endpoint;  ///< With no final slash.
  Path cache;
  std::string token;
  std::string token_source;  ///< The variable or file that held the token.
  Path token_file;           ///< If that is a file, in which a new token may appear at any time.
  std::string offline_variable;  ///< The variable that forbids the network, if any does.
  bool symlinks = true;
  std::string certificates;
  double metadata_timeout = 0;  ///< Seconds without an answer.
  double download_timeout = 0;

  static HubSettings from_environment();

  /// The same with the variables of `datasets`.
  static HubSettings for_datasets();

  /// From now on the cache of models and data sets is `folder`, whatever the variables say. An
  /// empty path leaves it to them again. Call it before any thread looks at the settings.
  static void use_cache(const Path& folder);
};

}  // namespace weft
