#include "weft/job/prompt_input.h"

#include <set>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/data/fields.h"
#include "weft/data/sources/row_source.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

class PromptReader {
 public:
  PromptReader(const Settings& settings, const ModelInput& model, PromptInput& result)
      : settings_(settings),
        model_(model),
        encoder_(model.text(), settings, model.architecture()),
        result_(result) {}

  void only(const Examples& examples) {
    wanted_.emplace();
    for (int64_t index = 0; index < examples.size(); ++index)
      wanted_->emplace(examples.origin(index).file, examples.entry(index).row);
  }

  void read(const EvalFiles& data, bool is_read_again) {
    log::Activity activity("reading the prompts");
    for (const DataFile& file : data.files) {
      if (rows_ == data.max_rows) break;
      if (is_read_again && !std::filesystem::is_regular_file(file.fetch()))
        reject(
            "{} is a pipe, and must be read for the loss and for the prompts.\nSave it as a file.",
            file.name);
      const auto source = file.open(std::string(settings_.sample_by.name()));
      if (!is_read_again)
        std::ranges::for_each(source->remarks,
                              [](const std::string& text) { log::warn("{}", text); });
      int64_t number = 0;
      for (std::optional<RawRow> raw; rows_ != data.max_rows && (raw = source->next()); ++number) {
        const Origin origin{file.name, std::string(source->unit()), raw->line};
        // Only a text of megabytes comes in parts, and its first is too long already.
        for (auto part = raw; part && part->continues;) part = source->next();
        if (!wanted_ || wanted_->contains({file.name, number})) take(*source, *raw, origin);
        if (rows_ % 1024 == 0) activity.update("reading the prompts: " + counted(rows_, "row"));
      }
    }
    if (rows_ == 0) reject("{} is empty. Give a dataset with at least one row.", data.name);
    if (bad_ == rows_) reject("every row of {} is bad. The first:\n{}", data.name, first_bad_);
  }

  void print_summary(const std::string& name) const {
    const PromptFile& prompts = result_.prompts;
    summarize("prompts",
              fmt::format("{}: {}{}, {}; the longest has {}", name, wanted_ ? "the held-out " : "",
                          counted(prompts.size(), "row"), counted(prompts.tokens(), "token"),
                          format_count(prompts.longest())));
    if (has_plain_text_ && !settings_.apply_chat_template && model_.text().has_chat_template()) {
      summarize("",
                "a `prompt` column of text is continued as it is, as in training; --columns "
                "instruction=NAME puts it in the chat template");
    }
    if (bad_ > 0)
      log::warn("{} skipped as prompts. The first:\n{}", counted(bad_, "bad row"), first_bad_);
  }

 private:
  void take(const RowSource& source, const RawRow& raw, const Origin& origin) {
    ++rows_;
    try {
      Prompt prompt = encoder_.from_row(source.parse(raw), source.is_table());
      prompt.row = rows_ - 1;
      result_.prompts.add(prompt);
      result_.have_answers |= prompt.has_answer;
      has_plain_text_ |= prompt.input.is_string();
      if (result_.first_without_reference.empty() &&
          !text_of(prompt.columns.value("reference", Json())))
        result_.first_without_reference = origin.describe();
    } catch (const TextSetupError&) {
      throw;
    } catch (const InputError& error) {
      const std::string fault = fmt::format("{}: {}", origin.describe(), error.what());
      if (bad_++ == 0) first_bad_ = fault;
      if (settings_.on_bad_row == "skip") return;
      // A message of several lines has its own remedy.
      reject("{}{}", fault,
             fault.find('\n') != std::string::npos
                 ? ""
                 : "\nFix the row, or pass --on_bad_row skip to count such rows and go on.");
    }
  }

  const Settings& settings_;
  const ModelInput& model_;
  PromptEncoder encoder_;
  PromptInput& result_;
  std::optional<std::set<std::pair<std::string, int64_t>>> wanted_;  ///< by file and row
  int64_t rows_ = 0;
  int64_t bad_ = 0;
  std::string first_bad_;
  bool has_plain_text_ = false;
};

}  // namespace

PromptInput::PromptInput(Settings& settings, const ModelInput& model, Command command,
                         const Examples* held_out)
    : prompts(TokenCache(settings.cache_dir).writable_folder()) {
  const EvalFiles data(settings, model, command);
  PromptReader reader(settings, model, *this);
  if (held_out != nullptr) reader.only(*held_out);
  reader.read(data, /*is_read_again=*/held_out != nullptr || command != Command::generate);
  reader.print_summary(data.name);
}

}  // namespace weft
