#pragma once

#include <string>

#include "weft/tokenizer/field.h"

namespace weft::tokenizer {

/// What SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "▁";

/// Options for SentencePiece-style space replacement, shared by a pre-tokenizer and a decoder.
struct Metaspace {
  /// Which pieces of text get a space in front.
  enum class Prepend { always, first, never };

  std::string replacement;
  Prepend prepend = Prepend::always;

  explicit Metaspace(const Field& field) : replacement(field["replacement"].character()) {
    if (const Field scheme = field["prepend_scheme"]) {
      const std::string_view name = scheme.one_of({"always", "first", "never"});
      if (name != "always") prepend = name == "first" ? Prepend::first : Prepend::never;
    }
    // Older files have only this option.
    if (!field["add_prefix_space"].flag_or(true)) prepend = Prepend::never;
  }
};

}  // namespace weft::tokenizer
