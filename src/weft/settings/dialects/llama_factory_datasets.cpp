// LLaMA-Factory's `dataset` lists names, which dataset_info.json describes.

#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

// clang-format off
constexpr auto media_column_keys = std::to_array<ForeignKeys>({
  {Verdict::lacking, "images videos audios", "weft trains only on text.\nLeave this data set out", "none"},
});
// clang-format on

constexpr const char* alpaca_system_text =
    "Below is an instruction that describes a task. Write a response that appropriately completes "
    "the request.";

/// Maps the file's columns, under LLaMA-Factory's names for them, to weft's.
class ColumnMapping {
 public:
  ColumnMapping(Section& columns, SourceOptions& options) : columns_(columns), options_(options) {}

  void add(const char* theirs, const std::string& ours, const char* usual = "") {
    const std::string name = columns_.text(theirs, usual);
    if (name.empty()) return;
    if (name != ours) options_.rename[ours] = name;
    options_.keep.push_back(ours);
  }

 private:
  Section& columns_;
  SourceOptions& options_;
};

void take_tags(Section tags, SourceOptions& options) {
  for (const auto& [tag, key, known] :
       {std::tuple{"role_tag", "role", "role from"}, {"content_tag", "content", "content value"}}) {
    if (const std::string name = tags.text(tag, key); !is_among(name, known))
      options.message_keys[key] = name;
  }
  for (const auto& [tag, role] : KeyPairs{{"user_tag", "user"},
                                          {"assistant_tag", "assistant"},
                                          {"system_tag", "system"},
                                          {"observation_tag", "observation"},
                                          {"function_tag", "function_call"}}) {
    if (const std::string name = tags.text(tag, role); name != role) options.roles[name] = role;
  }
  tags.refuse_the_rest();
}

SourceOptions take_columns(Translation& job, const Entry& entry, Section& info,
                           const std::string& stage) {
  SourceOptions options;
  const bool is_chat = info.text("formatting", "alpaca") != "alpaca";
  const bool has_pairs = info.truth("ranking") == true;
  if (has_pairs != is_among(stage, "dpo rm") && is_among(stage, "pt sft dpo rm kto")) {
    job.add_problem(entry, fmt::format("{} has {}preference pairs, and the stage is {}.",
                                       entry.where, has_pairs ? "" : "no ", stage));
  }
  // Given `columns`, those that it leaves out are not read.
  const bool has_columns = info.peek("columns").has_value();
  Section columns = info.section("columns");
  ColumnMapping mapping(columns, options);
  if (stage == "pt") {
    mapping.add("prompt", "text", "instruction");
    return options;
  }
  if (is_chat) {
    mapping.add("messages", has_pairs ? "prompt" : "messages", "conversations");
  } else {
    const std::string request = '{' + columns.text("prompt", "instruction") + '}';
    const std::string query = columns.text("query", has_columns ? "" : "input");
    options.format["instruction"] = {request};
    if (!query.empty())
      options.format["instruction"] = {fmt::format("{}\n{{{}}}", request, query), request};
    options.keep.emplace_back("instruction");
    if (!has_pairs) mapping.add("response", "output", "output");
    mapping.add("history", "history");
  }
  for (const char* name : {"system", "tools"}) mapping.add(name, name);
  if (has_pairs) {
    for (const char* name : {"chosen", "rejected"}) mapping.add(name, name, name);
  }
  if (stage == "kto") mapping.add("kto_tag", "label", "label");
  columns.drop(media_column_keys);
  take_tags(info.section("tags"), options);
  return options;
}

Source describe_dataset(Translation& job, const Entry& entry, const Path& folder,
                        const std::string& stage) {
  Section info = job.section_of(entry);
  Source source{info.text("hf_hub_url"), take_columns(job, entry, info, stage)};
  const std::string file = info.text("file_name");
  if (source.name.empty() && !file.empty()) source.name = folder / file;
  if (source.name.empty())
    job.add_problem(
        entry,
        entry.where + " has neither file_name nor hf_hub_url, and weft reads no other kind.");
  source.options.config = info.text("subset");
  source.options.split = take_split(job, info, "split");
  if (const std::string inside = info.text("folder"); !inside.empty())
    source.options.files = {Path(inside) / "**"};
  source.options.sample = info.number("num_samples");
  for (const char* key : {"ms_hub_url", "om_hub_url", "script_url", "cloud_file_name", "file_sha1"})
    info.take(key);
  info.refuse_the_rest();
  return source;
}

/// `max_samples` limits each data set.
void limit_rows(SourceOptions& options, double most) {
  if (options.sample) {
    options.sample = std::min(*options.sample, most);
  } else if (SplitSlice::parse(options.split).is_whole()) {
    options.split += fmt::format("[:{:.0f}]", most);
  }
}

}  // namespace

void translate_llama_factory_datasets(Translation& job, const std::string& stage) {
  Section& top = job.top;
  const std::optional<Entry> folder_entry = top.peek("dataset_dir");
  const std::string folder = top.text("dataset_dir", "data");
  const std::optional<double> most_rows = top.number("max_samples");
  const std::optional<Entry> format = top.peek("template");
  const std::string system =
      top.text("default_system", format && format->value == "alpaca" ? alpaca_system_text : "");
  if (!find_setting("dataset")->used_by(job.command())) {
    for (const char* key : {"dataset", "eval_dataset"}) top.take_from_file(key);
    return;
  }
  if (folder.starts_with("REMOTE:"))
    job.refuse(*folder_entry,
               "weft reads dataset_info.json from a folder.\nDownload that repository, and name "
               "its folder");
  const Path index = Path(expand_home(folder)) / "dataset_info.json";
  std::error_code ignored;
  const std::vector<Entry> known =
      std::filesystem::exists(index, ignored) ? read_yaml_keys(index) : std::vector<Entry>();
  for (const char* key : {"dataset", "eval_dataset"}) {
    const std::optional<Entry> entry = top.take(key);
    if (!entry) continue;
    Settings given;
    try {
      find_setting("dataset")->assign(given, entry->value);
    } catch (const InputError& expected) {
      job.refuse(*entry, fmt::format("weft expects {}", expected.what()));
    }
    std::vector<Source> sources;
    for (const std::string& name : given.dataset) {
      const auto found = std::ranges::find(known, name, &Entry::key);
      // Any other name is one of weft's sources, if it can be.
      const bool is_source = folder == "ONLINE" || name.find_first_of("./") != std::string::npos ||
                             std::filesystem::exists(name, ignored);
      if (found == known.end() && !is_source && !folder.starts_with("REMOTE:")) {
        job.add_problem(*entry, fmt::format("{} names {}, which {} {}.\nSet dataset_dir to the "
                                            "folder that describes it, or name a file.",
                                            entry->where, excerpt(name),
                                            known.empty() ? "needs" : "is not in", index.string()));
      }
      Source& source = sources.emplace_back(
          found != known.end() ? describe_dataset(job, *found, index.parent_path(), stage)
                               : Source{name});
      if (most_rows) limit_rows(source.options, *most_rows);
      if (stage != "pt") source.options.default_system = system;
    }
    set_sources(job, key, sources, *entry);
  }
}

}  // namespace weft::dialects
