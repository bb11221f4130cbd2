#pragma once

#include <map>
#include <string>

#include "weft/tokenizer/field.h"

namespace weft::tokenizer {

/// Special tokens by role, such as "eos_token".
using Roles = std::map<std::string, std::string>;

/// A JSON file that is treated as empty if it does not exist.
class OptionalFile {
 public:
  explicit OptionalFile(Path path);

  const Json& json() const { return json_; }
  Field root() const { return {json_, path_}; }

 private:
  Path path_;
  Json json_;
};

/// The configuration files in a tokenizer's folder.
class TokenizerFolder {
 public:
  /// An empty path stands for a folder with no files.
  explicit TokenizerFolder(Path path);

  const Path& path() const { return path_; }
  OptionalFile read(std::string_view name) const;

  /// tokenizer_config.json
  Field config() const { return config_.root(); }
  const Json& config_json() const { return config_.json(); }

  /// The class that transformers would load, without "Fast"; empty if it is not known.
  const std::string& tokenizer_class() const { return class_; }

  /// That class's default tokens, for roles that no file mentions. GPT-2's files mention none.
  Roles class_roles() const;

 private:
  Path path_;
  OptionalFile config_;
  std::string class_;
};

bool is_present(const Path& file);

}  // namespace weft::tokenizer
