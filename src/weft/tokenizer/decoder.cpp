#include "weft/tokenizer/decoder.h"

#include <charconv>

#include "weft/tokenizer/byte_alphabet.h"
#include "weft/tokenizer/metaspace.h"
#include "weft/tokenizer/pattern.h"

namespace weft::tokenizer {
namespace {

using Pieces = Decoder::Pieces;

std::string concatenate(const Pieces& pieces) {
  std::string text;
  for (const std::string& piece : pieces) text += piece;
  return text;
}

void fuse(Pieces& pieces) { pieces = {concatenate(pieces)}; }

void separate_with_spaces(Pieces& pieces) {
  for (size_t index = 1; index < pieces.size(); ++index) pieces[index - 1] += ' ';
}

/// A piece with characters outside the byte-level alphabet is an added token, and is kept as it is.
std::string spelt_bytes(const std::string& piece) {
  std::string bytes;
  for (size_t at = 0; at < piece.size();) {
    const auto [code, size] = character_at(piece, at);
    if (code >= byte_of_letter.size() || byte_of_letter[code] < 0) return piece;
    bytes += static_cast<char>(byte_of_letter[code]);
    at += size;
  }
  return bytes;
}

void decode_byte_alphabet(Pieces& pieces) {
  for (std::string& piece : pieces) piece = spelt_bytes(piece);
  pieces = {repair_utf8(concatenate(pieces))};
}

/// The byte that a token such as <0x0A> stands for.
std::optional<char> fallback_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// As in `tokenizers`, one invalid byte turns its whole run of byte tokens into U+FFFD.
void decode_fallback_bytes(Pieces& pieces) {
  Pieces decoded;
  std::string run;
  const auto end_run = [&] {
    if (valid_utf8_size(run) < run.size()) {
      decoded.resize(decoded.size() + run.size(), std::string(replacement_character));
    } else if (!run.empty()) {
      decoded.push_back(run);
    }
    run.clear();
  };
  for (std::string& piece : pieces) {
    if (const std::optional<char> byte = fallback_byte(piece)) {
      run += *byte;
    } else {
      end_run();
      decoded.push_back(std::move(piece));
    }
  }
  end_run();
  pieces = std::move(decoded);
}

std::string replaced(std::string_view piece, const Pattern& pattern, std::string_view content) {
  std::string result;
  for_each_segment(piece, pattern, [&](Range segment, bool is_match) {
    result += is_match ? content : piece.substr(segment.begin, segment.size());
    if (result.size() > growth_limit(piece.size())) reject_growth();
  });
  return result;
}

Decoder::Step read_replace_decoder(const Field& field) {
  const Pattern pattern = read_pattern(field["pattern"]);
  return [pattern, content = field["content"].text()](Pieces& pieces) {
    for (std::string& piece : pieces) piece = replaced(piece, pattern, content);
  };
}

Decoder::Step read_metaspace(const Field& field) {
  const Metaspace style(field);
  const bool was_prepended = style.prepend != Metaspace::Prepend::never;
  return [was_prepended, pattern = literal_pattern(style.replacement)](Pieces& pieces) {
    for (size_t index = 0; index < pieces.size(); ++index) {
      pieces[index] = replaced(pieces[index], pattern, index == 0 && was_prepended ? "" : " ");
    }
  };
}

Decoder::Step read_strip_decoder(const Field& field) {
  const int leading = field["start"].whole_number();
  const int trailing = field["stop"].whole_number();
  return [leading, trailing, content = field["content"].character()](Pieces& pieces) {
    for (std::string& piece : pieces) {
      std::string_view kept = piece;
      for (int count = 0; count < leading && kept.starts_with(content); ++count) {
        kept.remove_prefix(content.size());
      }
      for (int count = 0; count < trailing && kept.ends_with(content); ++count) {
        kept.remove_suffix(content.size());
      }
      piece = std::string(kept);
    }
  };
}

Decoder::Step read_word_suffix(const Field& field) {
  return [suffix = literal_pattern(field["suffix"].text_or("</w>"))](Pieces& pieces) {
    for (std::string& piece : pieces) {
      piece = replaced(piece, suffix, &piece == &pieces.back() ? "" : " ");
    }
  };
}

/// WordPiece's cleanup: removes the spaces before punctuation and English contractions.
std::string tidied(std::string piece) {
  static constexpr std::array<std::array<std::string_view, 2>, 11> rules{{
      {" .", "."},
      {" ?", "?"},
      {" !", "!"},
      {" ,", ","},
      {" ' ", "'"},
      {" n't", "n't"},
      {" 'm", "'m"},
      {" do not", " don't"},
      {" 's", "'s"},
      {" 've", "'ve"},
      {" 're", "'re"},
  }};
  for (const auto& [old, fresh] : rules) {
    piece = replaced(piece, literal_pattern(std::string(old)), fresh);
  }
  return piece;
}

Decoder::Step read_word_prefix(const Field& field) {
  const bool tidies = field["cleanup"].flag_or(true);
  return [tidies, prefix = field["prefix"].text_or("##")](Pieces& pieces) {
    for (std::string& piece : pieces) {
      const bool continues_word = piece.starts_with(prefix);
      if (&piece != &pieces.front()) {
        piece.replace(0, continues_word ? prefix.size() : 0, continues_word ? "" : " ");
      }
      if (tidies) piece = tidied(piece);
    }
  };
}

size_t total_size(const Pieces& pieces) {
  size_t size = 0;
  for (const std::string& piece : pieces) size += piece.size() + 1;
  return size;
}

Decoder::Step read_decoder_step(const Field& field) {
  const std::string_view type =
      field["type"].one_of({"ByteLevel", "ByteFallback", "Fuse", "Metaspace", "Replace", "Strip",
                            "BPEDecoder", "WordPiece", "Sequence"});
  if (type == "BPEDecoder") return read_word_suffix(field);
  if (type == "WordPiece") return read_word_prefix(field);
  if (type == "ByteLevel") return decode_byte_alphabet;
  if (type == "ByteFallback") return decode_fallback_bytes;
  if (type == "Fuse") return fuse;
  if (type == "Metaspace") return read_metaspace(field);
  return type == "Replace" ? read_replace_decoder(field) : read_strip_decoder(field);
}

}  // namespace

Decoder::Decoder(const Field& field) {
  if (!field) steps_.emplace_back(separate_with_spaces);
  for (const Field& step : field.steps("decoders")) {
    steps_.push_back(read_decoder_step(step));
    is_byte_level_ |= step["type"].text() == "ByteLevel";
    has_byte_fallback_ |= step["type"].text() == "ByteFallback";
  }
}

std::string Decoder::bytes_of(const std::string& token) const {
  if (is_byte_level_) return spelt_bytes(token);
  if (const auto byte = has_byte_fallback_ ? fallback_byte(token) : std::nullopt) return {*byte};
  // A text's first token would lose its space.
  const std::string text = decode({"a", token});
  return text.substr(std::min(text.size(), decode({"a"}).size()));
}

std::string Decoder::decode(Pieces tokens) const {
  const size_t limit = growth_limit(total_size(tokens));
  for (const Step& step : steps_) {
    step(tokens);
    if (total_size(tokens) > limit) reject_growth();
  }
  return concatenate(tokens);
}

}  // namespace weft::tokenizer
