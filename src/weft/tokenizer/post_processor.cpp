#include "weft/tokenizer/post_processor.h"

#include <fmt/format.h>

namespace weft::tokenizer {
namespace {

constexpr size_t most_ids = 100;

TokenId read_id(const Field& field, int64_t id_limit) {
  const TokenId id = field.whole_number();
  if (id >= id_limit) field.refuse(fmt::format("is {}, but the ids end at {}", id, id_limit - 1));
  return id;
}

PostProcessor read_template(const Field& field, int64_t id_limit) {
  PostProcessor processor;
  int texts = 0;
  for (const Field& piece : field["single"].items()) {
    if (const Field sequence = piece["Sequence"]) {
      sequence["id"].one_of({"A"});
      ++texts;
      continue;
    }
    const Field token = field["special_tokens"][piece["SpecialToken"]["id"].text()];
    for (const Field& id : token["ids"].items()) {
      (texts == 0 ? processor.before : processor.after).push_back(read_id(id, id_limit));
    }
    if (processor.before.size() + processor.after.size() > most_ids) {
      field["single"].refuse(fmt::format("adds more than {} tokens", most_ids));
    }
  }
  if (texts != 1) {
    field["single"].refuse(fmt::format("holds the text {} times; expected once", texts));
  }
  return processor;
}

PostProcessor read_processor_step(const Field& field, int64_t id_limit) {
  const std::string_view type = field["type"].one_of(
      {"ByteLevel", "TemplateProcessing", "RobertaProcessing", "BertProcessing", "Sequence"});
  // ByteLevel only trims spaces from the offsets, and weft's offsets keep them.
  if (type == "ByteLevel") return {};
  if (type == "TemplateProcessing") return read_template(field, id_limit);
  const auto marker = [&](std::string_view key) {
    const std::vector<Field> pair = field[key].items();
    if (pair.size() != 2) field[key].refuse("is not a token and its id");
    return read_id(pair[1], id_limit);
  };
  return {.before = {marker("cls")}, .after = {marker("sep")}};
}

}  // namespace

PostProcessor read_post_processor(const Field& field, int64_t id_limit) {
  PostProcessor all;
  for (const Field& step : field.steps("processors")) {
    const auto [before, after] = read_processor_step(step, id_limit);
    all.before.insert(all.before.begin(), before.begin(), before.end());
    all.after.insert(all.after.end(), after.begin(), after.end());
  }
  return all;
}

}  // namespace weft::tokenizer
