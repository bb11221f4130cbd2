#include <bit>
#include <unistd.h>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/redaction.h"
#include "weft/cli/commands.h"
#include "weft/job/data_summary.h"
#include "weft/job/objective_choice.h"
#include "weft/job/summary.h"
#include "weft/report/caller.h"

namespace weft::cli {
namespace {

constexpr int64_t examples_shown = 3;
constexpr size_t tokens_shown = 600;
constexpr size_t bytes_per_write = 1 << 16;

struct Highlight {
  std::string_view open;
  std::string_view close;
  std::string_view legend;
};

Highlight choose_highlight() {
  if (isatty(STDOUT_FILENO) == 1 && std::getenv("NO_COLOR") == nullptr) {
    return {"\x1b[32;4m", "\x1b[0m", "green and underlined"};
  }
  return {"⟦", "⟧", "between ⟦ and ⟧"};
}

/// The example's text in parts, of which every second is made of targets. The first is not.
Names text_parts(ExampleView example, const Tokenizer* tokenizer) {
  std::optional<StreamDecoder> decoder;
  if (tokenizer != nullptr) decoder.emplace(*tokenizer, std::span<const TokenId>());
  const size_t shown = std::min(example.ids.size(), tokens_shown);
  Names parts(1);
  for (size_t index = 0; index < shown; ++index) {
    const bool is_target = index > 0 && example.labels[index] != no_target;
    const bool inside = parts.size() % 2 == 0;
    if (inside && !is_target) parts.emplace_back();
    if (!decoder && index > 0) parts.back() += ' ';
    if (!inside && is_target) parts.emplace_back();
    const TokenId id = example.ids[index];
    parts.back() += decoder ? printable(decoder->push(id)) : std::to_string(id);
  }
  if (decoder) parts.back() += printable(decoder->finish());
  if (shown == example.ids.size()) return parts;
  if (parts.size() % 2 == 0) parts.emplace_back();
  parts.back() += fmt::format(" … and {} more", counted(std::ssize(example.ids) - shown, "token"));
  return parts;
}

struct ShownExample {
  std::string caption;
  Names parts;
};

std::vector<ShownExample> first_examples_of(const Examples& examples, const ModelText& text) {
  const Tokenizer* tokenizer = text.has_tokenizer() ? &text.tokenizer() : nullptr;
  std::vector<ShownExample> shown;
  for (int64_t index = 0; index < std::min(examples_shown, examples.size()); ++index) {
    const std::vector<ExampleView> sides = examples[index].sides();
    for (const ExampleView& side : sides) {
      const char* which = sides.size() == 1       ? ""
                          : &side == sides.data() ? ", chosen"
                                                  : ", rejected";
      const Json fields = examples.fields(index);
      const std::string label =
          fields.contains("label") ? ", label " + printable(as_shown(fields["label"])) : "";
      shown.push_back({fmt::format("{}{}: {}, {}{}", printable(examples.origin(index).describe()),
                                   which, counted(std::ssize(side.ids), "token"),
                                   counted(side.targets(), "target"), label),
                       text_parts(side, tokenizer)});
    }
  }
  return shown;
}

void print_examples(const Examples& examples, const ModelText& text) {
  const Highlight highlight = choose_highlight();
  print(fmt::format("\n{} of {}, with the targets {}:\n", std::min(examples_shown, examples.size()),
                    counted(examples.size(), "example"), highlight.legend));
  for (const auto& [caption, parts] : first_examples_of(examples, text)) {
    std::string body;
    for (size_t index = 0; index < parts.size(); ++index)
      body += index % 2 == 0 ? parts[index]
                             : fmt::format("{}{}{}", highlight.open, parts[index], highlight.close);
    print(fmt::format("\n── {}\n{}\n", caption, body));
  }
}

void print_histogram(const Examples& examples) {
  std::map<int64_t, int64_t> by_length;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const TokenEntry& entry = examples.entry(index);
    ++by_length[std::max(entry.rejected, entry.length - entry.rejected)];
  }
  const int64_t shortest = by_length.begin()->first;
  const int64_t longest = by_length.rbegin()->first;
  const auto width = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(longest, 12)));
  std::vector<int64_t> counts(divide_up(longest, width));
  int64_t median = 0;
  int64_t shorter = 0;
  for (const auto [length, count] : by_length) {
    counts[(length - 1) / width] += count;
    if (shorter <= examples.size() / 2) median = length;
    shorter += count;
  }

  print(fmt::format("\nTokens {}: shortest {}, median {}, longest {}\n",
                    examples.has_pairs() ? "on a pair's longer side" : "per example", shortest,
                    median, longest));
  const int64_t tallest = std::ranges::max(counts);
  for (int64_t bin = (shortest - 1) / width; bin < std::ssize(counts); ++bin) {
    const int64_t blocks = divide_up(counts[bin] * 40, tallest);
    print(fmt::format("{:>7} – {:<7}{:>11} {}\n", bin * width + 1, (bin + 1) * width,
                      format_count(counts[bin]), log::bar(1, static_cast<int>(blocks))));
  }
}

void print_json(const Examples& examples) {
  std::string lines;
  for (int64_t index = 0; index < examples.size(); ++index) {
    for (const ExampleView& side : examples[index].sides()) {
      lines += fmt::format("{{\"input_ids\": {}, \"labels\": {}}}\n", side.ids, side.labels);
    }
    if (lines.size() >= bytes_per_write) print(std::exchange(lines, {}));
  }
  print(lines);
}

}  // namespace

void data(Settings settings) {
  announce(Command::data, settings);
  const ModelInput model(settings, Command::data);
  summarize_new_tokens(model);
  settings.max_length = resolve_max_length(settings, model);
  choose_objective(settings, model, Command::data);
  const Split split = DataInput(settings, model, Command::data).train;
  summarize_data("data", split, in_rows(split, settings), settings);
  check_template(split, model.text());
  if (settings.json) {
    print_json(split.examples);
    if (!caller::exists()) return;
    for (const auto& [caption, parts] : first_examples_of(split.examples, model.text()))
      caller::tell({{"caption", caption}, {"parts", parts}});
  } else {
    print_examples(split.examples, model.text());
    print_histogram(split.examples);
  }
}

}  // namespace weft::cli
