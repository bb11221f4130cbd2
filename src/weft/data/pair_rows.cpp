#include "weft/data/pair_rows.h"

#include "weft/base/error.h"
#include "weft/data/chat_rows.h"
#include "weft/data/fields.h"
#include "weft/data/messages.h"

namespace weft {
namespace {

constexpr std::array side_columns{"chosen", "rejected"};

bool holds_messages(const Json* value) {
  return value != nullptr && (value->is_structured() || is_cell_of_messages(*value));
}

/// The common prefix. Each side keeps at least one character, and the space before its first word.
std::string shared_start(const std::string& first, const std::string& second) {
  size_t end = std::ranges::mismatch(first, second).in1 - first.begin();
  const bool is_prefix = end == std::min(first.size(), second.size());
  if (is_prefix && end > 0) --end;
  while (end > 0 && (first[end] & 0xc0) == 0x80) --end;
  if (!is_prefix && end > 0 && first[end - 1] == ' ') --end;
  return first.substr(0, end);
}

TextPair read_text_pair(const Json& row, const RowShape& shape) {
  const bool has_prompt = shape.find(row, "prompt") != nullptr;
  const std::string prompt = has_prompt ? shape.text(row, "prompt") : "";
  TextPair pair{prompt, {prompt + shape.text(row, "chosen"), prompt + shape.text(row, "rejected")}};
  if (has_prompt) {
    require_no_chat_columns(row, shape, prompt, "instruction=" + shape.columns.at("prompt"));
  } else {
    pair.prompt = shared_start(pair.sides[0], pair.sides[1]);
    if (pair.prompt.empty() && !shape.unused_columns(row).empty()) {
      reject(
          "the row has no prompt, and its chosen and rejected texts have no common prefix.\nName "
          "the prompt's column with "
          "--columns prompt=NAME, or give the rows an empty \"prompt\".");
    }
  }
  return pair;
}

/// Empty if the row has no prompt. An instruction and its input make one turn, as in Alpaca.
Json prompt_turns(const Json& row, const RowShape& shape) {
  if (const Json* prompt = shape.find_filled(row, "prompt"))
    return read_turns(*prompt, shape.columns.at("prompt"), "user");
  std::string request;
  for (const char* column : {"instruction", "input"}) {
    const Json* value = shape.find_filled(row, column);
    if (value != nullptr)
      request += (request.empty() ? "" : "\n\n") + as_text(*value, shape.columns.at(column));
  }
  Json turns = history_messages(row, shape);
  if (!request.empty()) turns.push_back(message("user", request));
  return turns;
}

ChatPair read_chat_pair(const Json& row, const RowShape& shape) {
  const Json prompt = prompt_turns(row, shape);
  ChatPair pair;
  for (size_t side = 0; side < side_columns.size(); ++side) {
    const std::string& name = shape.columns.at(side_columns[side]);
    Json messages = read_turns(shape.get(row, side_columns[side]), name, "assistant");
    if (!is_answer(messages.back())) {
      reject("\"{}\" ends with a turn of the {}; expected the assistant's.", name,
             as_shown(messages.back()["role"]));
    }
    // Many datasets have full chats on both sides, which repeat the prompt.
    const bool repeats =
        holds_messages(shape.find(row, "prompt"))
            ? std::ranges::mismatch(prompt, messages, are_equal_in_any_order).in1 == prompt.end()
            : !is_answer(messages.front());
    if (!prompt.empty() && !repeats) {
      if (is_answer(messages.front()))
        pair.prompt_messages = chat_of(prompt, row, shape).messages.size();
      messages.insert(messages.begin(), prompt.begin(), prompt.end());
    }
    pair.sides[side] = chat_of(std::move(messages), row, shape);
  }
  if (pair.prompt_messages > 0) return pair;
  const Json& first = pair.sides[0].messages;
  const Json& second = pair.sides[1].messages;
  for (size_t turn = 0; turn + 1 < std::min(first.size(), second.size()); ++turn) {
    if (!are_equal_in_any_order(first[turn], second[turn])) break;
    ++pair.prompt_messages;
  }
  if (pair.prompt_messages == 0) {
    reject("the row has no prompt, and \"{}\" and \"{}\" do not start with the same turn.",
           shape.columns.at("chosen"), shape.columns.at("rejected"));
  }
  return pair;
}

}  // namespace

std::variant<TextPair, ChatPair> read_pair(const Json& row, const RowShape& shape) {
  const auto is_chat = [&](const char* column) { return holds_messages(shape.find(row, column)); };
  const bool instructs = shape.find_filled(row, "instruction") != nullptr ||
                         shape.find_filled(row, "input") != nullptr;
  if (instructs || is_chat("prompt") || std::ranges::any_of(side_columns, is_chat))
    return read_chat_pair(row, shape);
  return read_text_pair(row, shape);
}

}  // namespace weft
