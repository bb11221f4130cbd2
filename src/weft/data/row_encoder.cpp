#include "weft/data/row_encoder.h"

#include <algorithm>

#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/data/messages.h"
#include "weft/data/pair_rows.h"
#include "weft/data/token_rows.h"

namespace weft {
namespace {

std::string text_in(const Json& row, const RowShape& shape, const char* column) {
  return as_text(shape.get(row, column), shape.columns.at(column));
}

Json messages_in(const Json& row, const RowShape& shape, const char* column) {
  return read_messages(shape.get(row, column), shape.columns.at(column));
}

Json tools_in(const Json& row, const RowShape& shape) {
  return read_tools(shape.find_filled(row, "tools"), shape.columns.at("tools"));
}

/// As in a spreadsheet's row of totals, which would teach nothing but to stop.
bool are_empty(const Json& row, const RowShape& shape, const char* first, const char* second) {
  const auto is_empty = [&](const char* column) {
    return shape.get(row, column).is_string() && shape.find_filled(row, column) == nullptr;
  };
  return is_empty(first) && is_empty(second);
}

Json alpaca_messages(const Json& row, const RowShape& shape) {
  Json messages = Json::array();
  if (const Json* history = shape.find_filled(row, "history")) {
    const std::string& name = shape.columns.at("history");
    for (const Json& pair : as_list(*history, name, "pairs of an instruction and its answer")) {
      if (!pair.is_array() || pair.size() != 2) {
        reject("\"{}\" holds {}; expected pairs of an instruction and its answer.", name,
               describe(pair));
      }
      messages.push_back(message("user", as_text(pair[0], name)));
      messages.push_back(message("assistant", as_text(pair[1], name)));
    }
  }
  std::string request = text_in(row, shape, "instruction");
  if (shape.find_filled(row, "input") != nullptr) {
    request += (request.empty() ? "" : "\n\n") + text_in(row, shape, "input");
  }
  messages.push_back(message("user", request));
  messages.push_back(message("assistant", text_in(row, shape, "output")));
  return with_system_column(std::move(messages), row, shape);
}

/// One side of a prompt and completion, of which the other at least is a list of messages.
Json turns_in(const Json& row, const RowShape& shape, const char* column, const char* role) {
  return read_turns(shape.get(row, column), shape.columns.at(column), role);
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
  if (shape.kind == RowKind::tokens) return read_token_row(row, shape, vocabulary_, answers_only_);
  EncodedRow encoded = from_words(row, shape);
  check_vocabulary(encoded.ids, tokenizer(), vocabulary_);
  return encoded;
}

EncodedRow RowEncoder::from_words(const Json& row, const RowShape& shape) const {
  switch (shape.kind) {
    case RowKind::messages:
      return from_chat({messages_in(row, shape, "messages"), tools_in(row, shape)}, 0);
    case RowKind::sharegpt:
      return from_chat({with_system_column(messages_in(row, shape, "conversations"), row, shape),
                        tools_in(row, shape)},
                       0);
    case RowKind::alpaca:
      if (are_empty(row, shape, "instruction", "output")) return {};
      return from_chat({alpaca_messages(row, shape)}, 0);
    case RowKind::prompt_completion: return from_prompt(row, shape);
    case RowKind::pair: return from_pair(row, shape);
    case RowKind::chosen: return from_chosen(row, shape);
    default: return from_text(text_in(row, shape, "text"));
  }
}

void RowEncoder::open_text(std::vector<TokenId>& ids) const {
  std::vector<TokenId> before = tokenizer().frame().first;
  if (before.size() == 1 && !ids.empty() && ids.front() == before.front()) return;
  ids.insert(ids.begin(), before.begin(), before.end());
}

void RowEncoder::close_text(std::vector<TokenId>& ids) const {
  const std::optional<TokenId> end = text_.end_of_text();
  const auto has_end = [&] { return !ids.empty() && ids.back() == end; };
  for (const TokenId id : tokenizer().frame().second) {
    if (id != end || !has_end()) ids.push_back(id);
  }
  if (end && !has_end()) ids.push_back(*end);
}

EncodedRow RowEncoder::from_text(const std::string& text) const {
  EncodedRow encoded{.may_split = true};
  if (text.empty()) return encoded;
  encoded.ids = tokenizer().encode_ids(text, false);
  open_text(encoded.ids);
  close_text(encoded.ids);
  return encoded;
}

EncodedRow RowEncoder::from_prompt(const Json& row, const RowShape& shape) const {
  const Json& prompt = shape.get(row, "prompt");
  const Json& completion = shape.get(row, "completion");
  if (are_empty(row, shape, "prompt", "completion")) return {};
  if (!prompt.is_array() && !completion.is_array() && !is_cell_of_messages(prompt)) {
    const std::string start = text_in(row, shape, "prompt");
    return from_completed_text(start + text_in(row, shape, "completion"),
                               answers_only_ ? std::ssize(start) : 0);
  }
  Chat chat{turns_in(row, shape, "prompt", "user"), tools_in(row, shape)};
  const size_t first_target = chat.messages.size();
  for (Json& turn : turns_in(row, shape, "completion", "assistant")) {
    chat.messages.push_back(std::move(turn));
  }
  return from_chat(chat, first_target);
}

/// Each side is encoded whole, and its answer starts where either side parts from the prompt's
/// tokens.
EncodedRow RowEncoder::from_pair(const Json& row, const RowShape& shape) const {
  if (are_empty(row, shape, "chosen", "rejected")) return {};
  const auto pair = read_pair(row, shape);
  EncodedRow encoded;
  std::vector<TokenId> prompt;
  std::array<std::vector<TokenId>, 2> sides;
  if (const auto* texts = std::get_if<TextPair>(&pair)) {
    prompt = encode_plain_text(tokenizer(), texts->prompt).ids;
    if (!prompt.empty() && prompt.back() == text_.end_of_text() &&
        !tokenizer().frame().second.empty())
      prompt.pop_back();
    std::ranges::transform(texts->sides, sides.begin(), [&](const std::string& side) {
      return from_completed_text(side, 0).ids;
    });
  } else {
    const auto& chats = std::get<ChatPair>(pair);
    const ChatTemplate& chat_template = text_.chat_template();
    encoded = {.is_chat = true, .has_tools = !chats.prompt.tools.empty()};
    prompt = tokenizer().encode_ids(chat_template.render_prompt(chats.prompt), false);
    std::ranges::transform(chats.sides, sides.begin(), [&](const Chat& side) {
      return tokenizer().encode_ids(chat_template.render(side).text, false);
    });
  }
  for (const auto& side : sides)
    prompt.erase(std::ranges::mismatch(prompt, side).in1, prompt.end());
  if (sides[0].empty() || sides[1].empty()) return {};
  for (const auto& side : sides) {
    const size_t start = encoded.ids.size();
    encoded.ids.insert(encoded.ids.end(), side.begin(), side.end());
    encoded.labels.insert(encoded.labels.end(), side.begin(), side.end());
    std::fill_n(&encoded.labels[start], std::max<size_t>(prompt.size(), 1), no_target);
  }
  encoded.rejected = std::ssize(sides[0]);
  return encoded;
}

EncodedRow RowEncoder::from_chosen(const Json& row, const RowShape& shape) const {
  const auto pair = read_pair(row, shape);
  if (const auto* chats = std::get_if<ChatPair>(&pair))
    return from_chat(chats->sides[0], chats->prompt.messages.size());
  const auto& texts = std::get<TextPair>(pair);
  return from_completed_text(texts.sides[0], answers_only_ ? std::ssize(texts.prompt) : 0);
}

EncodedRow RowEncoder::from_completed_text(const std::string& text, int64_t first_target) const {
  Encoding encoding = encode_plain_text(tokenizer(), text);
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
  EncodedRow encoded{ids, ids};
  std::fill_n(encoded.labels.begin(), prompt_tokens, no_target);
  return encoded;
}

EncodedRow RowEncoder::from_chat(const Chat& chat, size_t first_target) const {
  const RenderedChat rendered = text_.chat_template().render(chat);
  EncodedRow encoded{.is_chat = true, .has_tools = !chat.tools.empty()};
  if (!answers_only_) {
    encoded.ids = tokenizer().encode_ids(rendered.text, false);
    return encoded;
  }
  auto [ids, offsets] = tokenizer().encode(rendered.text, false);
  encoded.labels.assign(ids.size(), no_target);
  size_t index = 0;
  for (const Answer& answer : rendered.answers) {
    const bool unwanted = chat.messages[answer.message].value("weight", Json()) == 0;
    if (unwanted || answer.message < first_target) continue;
    for (; index < ids.size() && offsets[index].begin < answer.bytes.end; ++index) {
      if (offsets[index].overlaps(answer.bytes)) encoded.labels[index] = ids[index];
    }
  }
  encoded.ids = std::move(ids);
  return encoded;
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
