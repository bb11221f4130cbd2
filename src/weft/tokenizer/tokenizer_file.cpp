#include "weft/tokenizer/tokenizer_file.h"

#include <charconv>
#include <cmath>

#include <fmt/ranges.h>
#include <simdjson.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

namespace dom = simdjson::dom;

using TextPair = TokenizerFile::TextPair;

/// A `Json` object takes quadratic time to build, so only the vocabulary may be larger.
constexpr size_t most_members = 20'000;

/// Ids index a table, so the gaps between them need a limit.
constexpr int64_t most_unused_ids = 1'000'000;

void check_object_sizes(dom::element value, const Path& path) {
  if (dom::array list; !value.get(list)) {
    for (const dom::element item : list) check_object_sizes(item, path);
  } else if (dom::object object; !value.get(object)) {
    if (object.size() > most_members) {
      reject_damaged(fmt::format("{} has an object of {} members outside its vocabulary",
                                 path.string(), object.size()));
    }
    for (const auto member : object) check_object_sizes(member.value, path);
  }
}

/// The object as JSON text, without the contents of the model's tables.
std::string outline(dom::object object, bool is_root, const Path& path) {
  if (object.size() > most_members) {
    reject_damaged(
        fmt::format("{} has {} members, as if it were a vocab.json", path.string(), object.size()));
  }
  std::string text = "{";
  for (auto member = object.begin(); member != object.end(); ++member) {
    const std::string_view key = member.key();
    if (text.size() > 1) text += ',';
    text += Json(key).dump() + ':';
    if (dom::object model; is_root && key == "model" && !member.value().get(model)) {
      text += outline(model, false, path);
    } else if (!is_root && (key == "vocab" || key == "merges")) {
      text += member.value().is_array() ? "[]" : "{}";
    } else {
      check_object_sizes(member.value(), path);
      text += simdjson::minify(member.value());
    }
  }
  return text + '}';
}

/// A merge is written as "a b", or as ["a", "b"].
std::optional<TextPair> read_merge(dom::element merge) {
  if (std::string_view line; !merge.get(line)) {
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || space != line.rfind(' ')) return std::nullopt;
    return TextPair(line.substr(0, space), line.substr(space + 1));
  }
  dom::array list;
  TextPair pair;
  if (merge.get(list) || list.size() != 2) return std::nullopt;
  if (list.at(0).get(pair.first) || list.at(1).get(pair.second)) return std::nullopt;
  return pair;
}

dom::object parse_object(dom::parser& parser, std::string_view text, const Path& path) {
  dom::element whole;
  if (const auto error = parser.parse(text.data(), text.size()).get(whole)) {
    std::string_view reason = simdjson::error_message(error);
    if (const size_t code = reason.find(": "); code != std::string_view::npos) {
      reason.remove_prefix(code + 2);
    }
    reject_damaged(fmt::format("{} is not valid JSON ({}); it starts with {}", path.string(),
                               reason.substr(0, reason.find('.')),
                               excerpt(repair_utf8(text.substr(0, 40)))));
  }
  dom::object object;
  if (whole.get(object)) {
    reject_damaged(fmt::format("{} does not hold a JSON object", path.string()));
  }
  return object;
}

/// The JSON parser of `tokenizers` rounds twice: a number's digits, and then their quotient by a
/// power of ten. That changes some scores by one bit, which decides ties such as "00" "0" against
/// "0" "00".
double rounded_twice(double score) {
  std::array<char, 24> text{};  // powers of ten are exact up to 22 places
  const auto [end, error] =
      std::to_chars(text.begin(), text.end(), std::abs(score), std::chars_format::fixed);
  if (error != std::errc() || std::abs(score) >= 1e9) return score;
  uint64_t digits = 0;
  double divisor = 1;
  bool is_fraction = false;
  for (const char digit : std::string_view(text.begin(), end)) {
    if (is_fraction) divisor *= 10;
    is_fraction |= digit == '.';
    if (digit != '.') digits = 10 * digits + (digit - '0');
  }
  return std::copysign(static_cast<double>(digits) / divisor, score);
}

}  // namespace

struct TokenizerFile::Document {
  dom::parser parser;
  dom::object whole;
  Json outline;
};

TokenizerFile::TokenizerFile(std::string_view text, Path path)
    : path_(std::move(path)), document_(std::make_unique<Document>()) {
  document_->whole = parse_object(document_->parser, text, path_);
  document_->outline = parse_json(outline(document_->whole, true, path_), path_.string());
}

TokenizerFile::~TokenizerFile() = default;

Field TokenizerFile::root() const { return {document_->outline, path_}; }

Vocabulary TokenizerFile::vocabulary() const {
  const Field place = root()["model"]["vocab"];
  dom::object entries;
  if (document_->whole["model"]["vocab"].get(entries)) {
    place.refuse("is not an object of tokens and their ids");
  }
  Vocabulary vocabulary(entries.size());
  const int64_t largest = std::min<int64_t>(largest_id, entries.size() + most_unused_ids);
  for (const auto [token, value] : entries) {
    int64_t id = 0;
    if (value.get(id) || id < 0 || id > largest) {
      place.refuse(fmt::format("gives {} the id {}; expected a whole number from 0 to {}",
                               excerpt(token), excerpt(simdjson::minify(value)), largest));
    }
    vocabulary.add(token, static_cast<TokenId>(id));
  }
  return vocabulary;
}

std::vector<TextPair> TokenizerFile::merges() const {
  const Field place = root()["model"]["merges"];
  dom::array entries;
  if (document_->whole["model"]["merges"].get(entries)) place.refuse("is not a list");
  std::vector<TextPair> merges;
  merges.reserve(entries.size());
  for (const dom::element entry : entries) {
    // The header line of a merges.txt.
    if (std::string_view line; !entry.get(line) && line.starts_with("#version")) continue;
    const std::optional<TextPair> merge = read_merge(entry);
    if (!merge) {
      place.refuse(
          fmt::format("holds {}; expected a pair of tokens", excerpt(simdjson::minify(entry))));
    }
    merges.push_back(*merge);
  }
  return merges;
}

std::vector<TokenizerFile::Piece> TokenizerFile::pieces() const {
  const Field place = root()["model"]["vocab"];
  dom::array entries;
  if (document_->whole["model"]["vocab"].get(entries)) place.refuse("is not a list");
  std::vector<Piece> pieces;
  pieces.reserve(entries.size());
  for (const dom::element entry : entries) {
    dom::array pair;
    Piece piece{};
    if (entry.get(pair) || pair.size() != 2 || pair.at(0).get(piece.text) ||
        pair.at(1).get(piece.score)) {
      place.refuse(fmt::format("holds {}; expected a piece and its score",
                               excerpt(simdjson::minify(entry))));
    }
    pieces.push_back({piece.text, rounded_twice(piece.score)});
  }
  return pieces;
}

void check_json_object(std::string_view text, const Path& path) {
  dom::parser parser;
  parse_object(parser, text, path);
}

std::string with_members(std::string_view text, const Json& members) {
  const simdjson::padded_string padded(text);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(padded);
  std::vector<std::string> lines;
  for (const auto& [key, value] : members.items()) {
    lines.push_back(fmt::format("{}: {}", Json(key).dump(), value.dump()));
  }
  for (simdjson::ondemand::field member : document.get_object()) {
    const std::string key(member.unescaped_key().value());
    if (members.contains(key)) continue;
    lines.push_back(fmt::format("{}: {}", Json(key).dump(), member.value().raw_json().value()));
  }
  return fmt::format("{{\n  {}\n}}\n", fmt::join(lines, ",\n  "));
}

}  // namespace weft::tokenizer
