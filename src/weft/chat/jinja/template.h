#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "weft/base/error.h"
#include "weft/chat/jinja/syntax.h"

namespace weft::jinja {

/// Rendering exceeded the limit on work or memory.
class RunawayTemplate : public InputError {
 public:
  using InputError::InputError;
};

/// A Jinja template with transformers' configuration: a sandbox with trim_blocks, lstrip_blocks and
/// loop controls. Rendering is thread-safe. Every failure is an InputError that gives the
/// template's name and the line.
class Template {
 public:
  Template(std::string_view source, std::string name);

  const std::string& name() const { return name_; }
  Text render(Entries variables) const;

  bool has_generation_tags() const { return has_generation_tags_; }

  /// Whether a variable, an attribute or a string in the source equals `word`.
  bool mentions(std::string_view word) const { return words_.contains(word); }

  /// Whether a variable, an attribute, a string or the text between tags contains `part`.
  bool has_text(std::string_view part) const;

 private:
  std::string name_;
  Body body_;
  Items constants_;  ///< owns the values that `body_` borrows
  bool has_generation_tags_ = false;
  std::set<std::string, std::less<>> words_;
};

}  // namespace weft::jinja
