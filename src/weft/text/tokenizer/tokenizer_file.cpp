#include "weft/text/tokenizer/tokenizer_file.h"

#include <simdjson.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/text/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

namespace dom = simdjson::dom;

using TextPair = std::pair<std::string_view, std::string_view>;

/// The object as JSON text, without the contents of the model's tables.
std::string outline(dom::object object, bool is_root) {
  std::string text = "{";
  for (auto member = object.begin(); member != object.end(); ++member) {
    const std::string_view key = member.key();
    if (text.size() > 1) text += ',';
    text += Json(key).dump() + ':';
    if (dom::object model; is_root && key == "model" && !member.value().get(model)) {
      text += outline(model, false);
    } else if (!is_root && (key == "vocab" || key == "merges")) {
      text += "[]";
    } else {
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

}  // namespace

struct TokenizerFile::Document {
  dom::parser parser;
  dom::object whole;
  Json outline;
};

TokenizerFile::TokenizerFile(const Path& path)
    : path_(path), document_(std::make_unique<Document>()) {
  const std::string text = read_file(path);
  dom::element whole;
  if (const auto error = document_->parser.parse(text).get(whole)) {
    std::string_view reason = simdjson::error_message(error);
    if (const size_t code = reason.find(": "); code != std::string_view::npos) {
      reason.remove_prefix(code + 2);
    }
    reject_damaged(fmt::format("{} is not valid JSON ({}); it starts with {}", path.string(),
                               reason.substr(0, reason.find('.')),
                               excerpt(repair_utf8(std::string_view(text).substr(0, 40)))));
  }
  if (whole.get(document_->whole)) {
    reject_damaged(fmt::format("{} does not hold a JSON object", path.string()));
  }
  document_->outline = parse_json(outline(document_->whole, true), path.string());
}

TokenizerFile::~TokenizerFile() = default;

Field TokenizerFile::root() const { return {document_->outline, path_}; }

Vocabulary TokenizerFile::vocabulary() const {
  const Field place = root()["model"]["vocab"];
  dom::object entries;
  if (document_->whole["model"]["vocab"].get(entries)) {
    place.refuse("is not an object of tokens and their ids");
  }
  Vocabulary vocabulary;
  vocabulary.reserve(entries.size());
  for (const auto [token, value] : entries) {
    int64_t id = 0;
    if (value.get(id) || id < 0 || id > largest_id) {
      place.refuse(fmt::format("gives {} the id {}; expected a whole number from 0 to {}",
                               excerpt(token), excerpt(simdjson::minify(value)), largest_id));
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
    // The heading of a merges.txt.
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

}  // namespace weft::tokenizer
