#pragma once

#include <string>

#include "weft/base/files.h"

namespace weft {

/// The settings from huggingface_hub's environment variables, with its defaults.
struct HubSettings {
  std::string endpoint;  ///< Without a trailing slash.
  Path cache;
  std::string token;
  std::string token_source;      ///< The variable or file that held the token.
  Path token_file;               ///< Set if the source is a file, which may change at any time.
  std::string offline_variable;  ///< The variable that forbids the network, if any does.
  bool symlinks = true;
  std::string certificates;
  double metadata_timeout = 0;  ///< Seconds without an answer.
  double download_timeout = 0;

  static HubSettings from_environment();

  /// Like `from_environment`, but also honours HF_DATASETS_OFFLINE.
  static HubSettings for_datasets();

  /// Overrides the cache folder for models and datasets. An empty path restores the folder from the
  /// environment. Call it before any thread reads the settings.
  static void use_cache(const Path& folder);
};

}  // namespace weft
