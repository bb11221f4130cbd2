#include "weft/data/row_encoder.h"

#include <algorithm>

#include "weft/base/format.h"

namespace weft {
namespace {

const std::string& as_text(const Json& value, const std::string& name) {
  if (!value.is_string()) reject("\"{}\" is {}; expected a string.", name, describe(value));
  return value.get_ref<const std::string&>();
}

std::string describe_field(const Json& object, const char* key) {
  return object.contains(key) ? describe(object[key]) : "missing";
}

Json as_messages(const Json& messages, const std::string& name) {
  if (!messages.is_array() || messages.empty()) {
    reject("\"{}\" is {}; expected a list of messages.", name, describe(messages));
  }
  for (size_t index = 0; index < messages.size(); ++index) {
    const Json& message = messages[index];
    const auto where = [&] { return fmt::format("message {} of \"{}\"", index + 1, name); };
    if (!message.is_object()) {
      reject("{} is {}; expected an object with role and content.", where(), describe(message));
    }
    const Json role = message.value("role", Json());
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
      reject("in {}, \"role\" is {}; expected system, user, assistant or tool.", where(),
             describe_field(message, "role"));
    }
    if (const Json weight = message.value("weight", Json());
        !weight.is_null() && weight != 0 && weight != 1) {
      reject("in {}, \"weight\" is {}; expected 0 or 1.", where(), describe(weight));
    }
    const Json content = message.value("content", Json());
    const bool only_calls = content.is_null() && !message.value("tool_calls", Json()).empty();
    if (!content.is_string() && !only_calls) {
      reject("in {}, \"content\" is {}; expected a string.", where(),
             describe_field(message, "content"));
    }
  }
  return messages;
}

void check_length(const Json& list, const std::string& name, size_t length) {
  if (list.is_array() && list.size() == length) return;
  reject("\"{}\" is {}; expected a list of {}, one for each token.", name,
         list.is_array() ? fmt::format("a list of {}", list.size()) : describe(list), length);
}

/// Padding may lie on either side, but not inside.
Range attended_range(const Json& mask, const std::string& name) {
  Range range;
  for (int64_t index = 0; index < std::ssize(mask); ++index) {
    const Json& value = mask[index];
    if (value == 0 || value == false) continue;
    if (value != 1 && value != true)
      reject("\"{}\" holds {}; expected 0 or 1.", name, describe(value));
    if (range.empty()) range = {index, index};
    if (range.end != index)
      reject("\"{}\" has a 0 between 1s; only the ends may be padding.", name);
    ++range.end;
  }
  return range;
}

std::span<const Json> slice(const Json& list, Range range) {
  return std::span(list.get_ref<const Json::array_t&>()).subspan(range.begin, range.size());
}

}  // namespace

Encoding encode_plain_text(const Tokenizer& tokenizer, std::string_view text) {
  Encoding encoding = tokenizer.encode(text, true);
  auto& [ids, offsets] = encoding;
  if (ids.size() > 1 && offsets[0].empty() && ids[0] == ids[1]) {
    ids.erase(ids.begin());
    offsets.erase(offsets.begin());
  }
  return encoding;
}

EncodedRow RowEncoder::encode(const Json& row, const RowShape& shape) const {
  EncodedRow encoded{};
  switch (shape.kind) {
    case RowKind::tokens: return from_tokens(row, shape);
    case RowKind::messages:
      encoded.example =
          from_chat(as_messages(shape.get(row, "messages"), shape.columns.at("messages")),
                    shape.find(row, "tools"), 0);
      encoded.is_chat = true;
      break;
    case RowKind::prompt_completion:
      encoded.example = from_prompt(row, shape);
      encoded.is_chat = shape.get(row, "prompt").is_array();
      break;
    case RowKind::text: {
      const std::string& text = as_text(shape.get(row, "text"), shape.columns.at("text"));
      encoded = {text.empty() ? Example{} : from_text(text, 0), true};
    }
  }
  check_vocabulary(encoded.example.ids, text_.tokenizer(), vocabulary_);
  return encoded;
}

std::vector<int32_t> RowEncoder::read_ids(std::span<const Json> list, const std::string& name,
                                          bool are_labels) const {
  std::vector<int32_t> ids;
  for (const Json& id : list) {
    if (!id.is_number_integer()) reject("\"{}\" holds {}; expected token ids.", name, describe(id));
    const auto value = id.get<double>();
    const bool is_ignored = are_labels && value == no_target;
    if ((value < 0 || value >= vocabulary_) && !is_ignored) {
      reject("\"{}\" holds the token id {}, outside the model's vocabulary of {} (0 to {}{}).",
             name, id.dump(), vocabulary_, vocabulary_ - 1,
             are_labels ? ", or -100 for no loss" : "");
    }
    ids.push_back(id);
  }
  return ids;
}

EncodedRow RowEncoder::from_tokens(const Json& row, const RowShape& shape) const {
  const auto name = [&](const char* column) { return shape.columns.at(column); };
  const Json& ids = shape.get(row, "input_ids");
  if (!ids.is_array()) {
    reject("\"{}\" is {}; expected a list of token ids.", name("input_ids"), describe(ids));
  }
  Range kept{0, std::ssize(ids)};
  if (const Json* mask = shape.find(row, "attention_mask")) {
    check_length(*mask, name("attention_mask"), ids.size());
    kept = attended_range(*mask, name("attention_mask"));
  }
  Example example{read_ids(slice(ids, kept), name("input_ids"), false)};
  const Json* labels = shape.find(row, "labels");
  if (labels != nullptr) check_length(*labels, name("labels"), ids.size());
  example.labels =
      labels != nullptr ? read_ids(slice(*labels, kept), name("labels"), true) : example.ids;
  return {std::move(example), labels == nullptr};
}

Example RowEncoder::from_prompt(const Json& row, const RowShape& shape) const {
  const Json& prompt = shape.get(row, "prompt");
  const Json& completion = shape.get(row, "completion");
  const std::string& prompt_name = shape.columns.at("prompt");
  const std::string& completion_name = shape.columns.at("completion");
  if (!prompt.is_array()) {
    const std::string& start = as_text(prompt, prompt_name);
    return from_text(start + as_text(completion, completion_name),
                     answers_only_ ? std::ssize(start) : 0);
  }
  Json messages = as_messages(prompt, prompt_name);
  for (const Json& message : as_messages(completion, completion_name)) messages.push_back(message);
  return from_chat(std::move(messages), shape.find(row, "tools"), prompt.size());
}

Example RowEncoder::from_text(const std::string& text, int64_t first_target) const {
  Encoding encoding = encode_plain_text(text_.tokenizer(), text);
  auto& [ids, offsets] = encoding;
  const std::optional<TokenId> end = text_.end_of_text();
  // A tokenizer that adds the end itself does so even where the text has one.
  if (ids.size() > 1 && offsets.back().empty() && ids.back() == end && ids[ids.size() - 2] == end) {
    ids.pop_back();
  }
  // A token that straddles the boundary is a target; so is all that follows the prompt's last.
  size_t prompt_tokens = 0;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (!offsets[index].empty() && offsets[index].end <= first_target) prompt_tokens = index + 1;
  }
  if (end && (prompt_tokens == ids.size() || ids.back() != end)) ids.push_back(*end);
  Example example{ids, ids};
  std::fill_n(example.labels.begin(), prompt_tokens, no_target);
  return example;
}

Example RowEncoder::from_chat(Json messages, const Json* tools, size_t first_target) const {
  if (tools != nullptr && !tools->is_array()) {
    reject("\"tools\" is {}; expected a list.", describe(*tools));
  }
  const Chat source{std::move(messages), tools != nullptr ? *tools : Json()};
  const RenderedChat chat = text_.chat_template().render(source);
  const auto [ids, offsets] = text_.tokenizer().encode(chat.text, false);
  if (!answers_only_) return {ids, ids};
  Example example{ids, std::vector<int32_t>(ids.size(), no_target)};
  size_t index = 0;
  for (const Answer& answer : chat.answers) {
    const bool unwanted = source.messages[answer.message].value("weight", Json()) == 0;
    if (unwanted || answer.message < first_target) continue;
    for (; index < ids.size() && offsets[index].begin < answer.bytes.end; ++index) {
      if (offsets[index].overlaps(answer.bytes)) example.labels[index] = ids[index];
    }
  }
  return example;
}

void check_vocabulary(std::span<const TokenId> ids, const Tokenizer& tokenizer,
                      int64_t vocabulary) {
  for (const TokenId id : ids) {
    if (id >= 0 && id < vocabulary) continue;
    reject(
        "the token {} has the id {}, outside the model's vocabulary of {}.\n"
        "Check that the tokenizer is this model's.",
        excerpt(tokenizer.decode({&id, 1})), id, vocabulary);
  }
}

}  // namespace weft
