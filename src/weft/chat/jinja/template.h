#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "weft/base/error.h"
#include "weft/chat/jinja/syntax.h"

namespace weft::jinja {

/// A rendering was stopped at the limit on its work or its memory.
class RunawayTemplate : public InputError {
 public:
  using InputError::InputError;
};

/// A template in the dialect that transformers sets up: a sandbox with trim_blocks, lstrip_blocks
/// and loop controls. Any thread may render one. Every failure is an InputError that gives the
/// template's name and the line.
class Template {
 public:
  Template(std::string_view source, std::string name);

  const std::string& name() const { return name_; }
  Text render(Entries variables) const;

  bool has_generation_tags() const { return has_generation_tags_; }

  /// Whether a variable, an attribute or a string in the source is exactly this.
  bool mentions(std::string_view word) const { return words_.contains(word); }

  /// Whether any of those, or of the text between the tags, holds this.
  bool has_text(std::string_view part) const;

 private:
  std::string name_;
  Body body_;
  Items constants_;  ///< which the body borrows
  bool has_generation_tags_ = false;
  std::set<std::string, std::less<>> words_;
};

}  // namespace weft::jinja
