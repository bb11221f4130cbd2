#include "weft/job/data_summary.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr double tolerable_loss_of_targets = 0.05;

std::string describe_targets(RowKind kind, const Settings& settings) {
  if (kind == RowKind::pair && settings.objective == "reward")
    return "preference pairs; a score for each side";
  const bool is_masked = kind == RowKind::prompt_completion
                             ? settings.completion_only_loss.value_or(true)
                             : settings.assistant_only_loss;
  const auto with_loss_on = [&](std::string_view rows, std::string_view answers) {
    return fmt::format("{}; loss on {}", rows, is_masked ? answers : "every token");
  };
  constexpr std::string_view answers =
      "the answers only (TRL's default, the whole chat, is --assistant_only_loss false)";
  switch (kind) {
    case RowKind::tokens: return "token rows; loss on their labels, or else on every token";
    case RowKind::messages: return with_loss_on("chats", answers);
    case RowKind::sharegpt: return with_loss_on("ShareGPT chats", answers);
    case RowKind::alpaca: return with_loss_on("Alpaca instructions, as chats", "the outputs only");
    case RowKind::prompt_completion:
      return with_loss_on("prompts and completions", "the completions only");
    case RowKind::pair: return "preference pairs; loss on their answers";
    case RowKind::chosen:
      return with_loss_on("the chosen sides of preference pairs", "the answers only");
    case RowKind::classified: return "texts with labels";
    case RowKind::text: break;
  }
  return "text; loss on every token";
}

std::string describe_amount(int64_t tokens, int64_t targets) {
  if (targets == 0) return counted(tokens, "token");
  return fmt::format("{}, {}", counted(tokens, "token"), counted(targets, "target token"));
}

void warn_of_dropped_data(const Dataset& data, const Settings& settings) {
  for (const std::string& remark : data.report.remarks) log::warn("{}", remark);
  const RowCounts& counts = data.report.counts;
  if (counts.bad > 0) {
    log::warn("skipped {}. The first:\n{}", counted(counts.bad, "bad row"), data.first_bad_row());
  }
  if (counts.too_long > 0) {
    log::warn("dropped {} longer than max_length {}. --on_long_row auto truncates them instead.",
              counted(counts.too_long, "row"), *settings.max_length);
  }
  if (counts.without_targets > 0) {
    log::warn("dropped {} with no target: empty, without an answer to learn{}.",
              counted(counts.without_targets, "row"),
              settings.truncation == false
                  ? ""
                  : fmt::format(", or {} max_length {}",
                                settings.objective == "reward" ? "longer than"
                                                               : "truncated before the answer at",
                                *settings.max_length));
  }
  const double lost = static_cast<double>(counts.lost_targets) /
                      (data.part.tokens->targets() + counts.lost_targets);
  if (lost > tolerable_loss_of_targets) {
    log::warn("max_length {} loses {:.0f}% of the targets. Raise --max_length to keep them.",
              *settings.max_length, 100 * lost);
  }
  // Other tools' files get `line`, whatever their data, as it is the default of `datasets`.
  if (settings.sample_by == "paragraph" && !data.report.has_text_files) {
    log::warn("sample_by is for text files, and {} is not one.", data.name);
  }
}

void summarize_source(std::string_view label, const Dataset& data, const Settings& settings) {
  const RowReport& report = data.report;
  const RowCounts& counts = report.counts;
  const TokenFile& tokens = *data.part.tokens;
  std::string rows = counted(counts.rows, "row");
  if (counts.rows != data.size()) rows += " as " + counted(data.size(), "example");
  summarize(label, fmt::format("{}: {}, {}{}", data.name, rows,
                               describe_amount(tokens.tokens(), tokens.targets()),
                               data.was_cached ? " (cached)" : ""));
  if (report.uses.contains(RowUse::rated)) summarize("", "answers that are rated good or bad");
  if (report.uses.contains(RowUse::prompt)) {
    const bool could_be_chats = !report.has_chats && !settings.apply_chat_template;
    summarize("", could_be_chats ? "prompts to continue as plain text; --apply_chat_template puts "
                                   "them in the chat template"
                                 : "prompts to sample for");
  }
  for (const RowKind kind : report.kinds) {
    if (report.uses.contains(RowUse::usual)) summarize("", describe_targets(kind, settings));
  }
  if (counts.chats_in_parts > 0) {
    summarize("", fmt::format("{} became several examples each, since later prompts do not hold "
                              "the earlier answers as they were generated",
                              counted(counts.chats_in_parts, "chat")));
  }
  if (data.shows_time) {
    summarize("", fmt::format("the chat template's date is {}", settings.chat_template_time));
  }
  if (!report.unused_columns.empty()) {
    summarize("", fmt::format("unused columns: {}", fmt::join(report.unused_columns, ", ")));
  }
  if (counts.split + counts.cut > 0) {
    summarize("",
              fmt::format("at max_length {}: {} split, {} truncated, {} lost", *settings.max_length,
                          counted(counts.split, "row"), format_count(counts.cut),
                          counted(counts.lost_targets, "target token")));
  }
  warn_of_dropped_data(data, settings);
}

void summarize_mix(const Split& split) {
  const int64_t total = split.examples.size();
  summarize("mix", fmt::format("{} per epoch, {}", counted(total, "example"),
                               describe_amount(split.examples.tokens(), split.examples.targets())));
  for (size_t index = 0; index < split.sources.size(); ++index) {
    const auto count = static_cast<double>(split.mixed_counts[index]);
    const double passes = count / split.mixed_sizes[index];
    summarize("", fmt::format("{:.3g}% from {}, which is seen {}", 100 * count / total,
                              split.sources[index].name,
                              passes == 1 ? "once" : fmt::format("{:.4g} times", passes)));
  }
}

}  // namespace

void summarize_data(std::string_view label, const Split& split, const Examples& rows,
                    const Settings& settings) {
  if (rows.size() == 0) return;
  for (const Dataset& data : split.sources) summarize_source(label, data, settings);
  if (split.duplicates > 0)
    summarize("", "deduplicate leaves out " + counted(split.duplicates, "example"));
  if (!split.kept_from_training.empty()) summarize("", split.kept_from_training);
  if (split.sources.empty()) {
    summarize(label,
              fmt::format("{} that eval_split holds out, {}", counted(rows.size(), "example"),
                          describe_amount(rows.tokens(), rows.targets())));
  }
  if (split.held_out > 0) {
    summarize("split", fmt::format("eval_split holds out {}", counted(split.held_out, "example")));
  }
  if (!split.mixed_counts.empty()) summarize_mix(split);
  if (rows.is_packed()) {
    double room = 0;  // An example longer than max_length gets its own row.
    for (int64_t row = 0; row < rows.rows(); ++row) {
      room += static_cast<double>(std::max(*settings.max_length, rows.tokens_in_row(row)));
    }
    summarize("", fmt::format("packed into {} of {}, {:.1f}% full", counted(rows.rows(), "row"),
                              counted(*settings.max_length, "token"), 100 * rows.tokens() / room));
  }
}

void check_template(const Split& split, const ModelText& text) {
  if (!split.has_chats() || text.end_of_turn()) return;
  reject(
      "the chat template ends an answer with no special token, and the tokenizer has no EOS token, "
      "so the model could not learn to stop.\nSet one with --eos_token.");
}

}  // namespace weft
