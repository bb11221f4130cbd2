#include "weft/cli/cli.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <sysexits.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/cli/commands.h"
#include "weft/data/local_cache.h"
#include "weft/hub/settings.h"
#include "weft/kernels/failure.h"
#include "weft/launch/job_signature.h"
#include "weft/launch/process_group.h"
#include "weft/settings/reading.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

struct CommandInfo {
  Command command;
  void (*run)(Settings);
  std::string_view job;
};

constexpr std::array<CommandInfo, 10> commands{{
    {Command::train, cli::train, "train or fine-tune a model, and save it for transformers"},
    {Command::eval, cli::eval, "print a model's loss on a data set, and the scores of its answers"},
    {Command::data, cli::data,
     "show the tokenized examples, with the trained-on tokens highlighted"},
    {Command::plan, cli::plan, "show the memory and communication of a job, and whether it fits"},
    {Command::generate, cli::generate, "answer or continue a prompt, or each row of a data set"},
    {Command::chat, cli::chat, "talk to a model in the terminal"},
    {Command::serve, cli::serve, "serve a model through the OpenAI API"},
    {Command::export_model, cli::export_model,
     "write a Hugging Face folder or a GGUF file from a run or a model"},
    {Command::push, cli::push, "upload a model and its card to the Hub"},
    {Command::doctor, cli::doctor, "check the kernels, and the connections between ranks"},
}};

constexpr std::string_view report_job =
    "draw several runs in one page, with the settings in which they differ";

std::string overview() {
  std::string text =
      "weft trains and fine-tunes Hugging Face language models.\n\n"
      "usage: weft COMMAND [FILE.yaml] [--key value]…\n\n";
  for (const CommandInfo& info : commands) {
    text += fmt::format("  {:10}{}\n", name_of(info.command), info.job);
  }
  text += fmt::format("  {:10}{}\n", "report", report_job);
  return text + "\n`weft COMMAND --help` lists a command's settings.\n";
}

const CommandInfo& command_named(const std::string& name) {
  Names known{"report"};
  for (const CommandInfo& info : commands) {
    if (name_of(info.command) == name) return info;
    known.emplace_back(name_of(info.command));
  }
  reject("{} is not a command. The nearest is {}; weft --help lists them all.", excerpt(name),
         *nearest(name, known));
}

bool asks_for_help(const std::string& argument) { return argument == "--help" || argument == "-h"; }

Settings settings_for(Command command, std::span<const std::string> arguments) {
  try {
    return read_settings(command, arguments);
  } catch (const std::exception& error) {
    if (is_launched(command)) {
      fail_on_all_ranks(salvage_launch_settings(arguments), std::string(name_of(command)), error);
    }
    throw;
  }
}

JobSignature signature_of(const Settings& settings, Command command) {
  RandomKey paths(0);
  RandomKey others(0);
  for (const SettingInfo& info : all_settings()) {
    // Defaults are left out, so that a rank with another weft version is admitted and then
    // reported.
    const Json value = info.get(settings);
    if (!info.used_by(command) || info.is_per_host || is_among(info.key, "output_dir run_name") ||
        value == info.get(Settings{}))
      continue;
    RandomKey& key = info.is_path ? paths : others;
    key = key.fold(info.key).fold(to_bytes(value));
  }
  // The default folder is named after the settings.
  const std::string name = settings.output_dir.empty() ? settings.run_name : settings.output_dir;
  const RandomKey output = name.empty() ? others : RandomKey(0).fold(name);
  return {{output.bits(0), paths.bits(0), others.bits(0)}};
}

/// Trims the cache after the command, when this process has locked every file that it needed.
void run_with_cache(const CommandInfo& info, const Settings& settings) {
  if (!find_setting("cache_limit")->used_by(info.command)) return info.run(settings);
  for (const Names* sources : {&settings.dataset, &settings.eval_dataset}) {
    for (const std::string& source : *sources) {
      if (LocalCache::is_rows_file(source)) LocalCache::hold(source);
    }
  }
  const LocalCache cache(settings.cache_dir);
  try {
    info.run(settings);
  } catch (const InputError&) {
    cache.trim(settings.cache_limit.bytes);
    throw;
  }
  cache.trim(settings.cache_limit.bytes);
}

void run_command(const CommandInfo& info, std::span<const std::string> arguments) {
  if (std::ranges::none_of(arguments, asks_for_help)) {
    const Settings settings = settings_for(info.command, arguments);
    if (settings.print_config && find_setting("print_config")->used_by(info.command))
      return cli::print(to_short_yaml(settings));
    HubSettings::use_cache(settings.cache_dir);
    own_job_signature = signature_of(settings, info.command);
    run_with_cache(info, settings);
    return;
  }
  cli::print(
      fmt::format("weft {0}: {1}\n\nusage: weft {0} {3}[FILE.yaml] [--key value]…\n"
                  "Every flag is also a key of the YAML file. Flags override the file.\n\n{2}",
                  name_of(info.command), info.job, settings_help(info.command),
                  info.command == Command::export_model ? "SOURCE FOLDER|FILE.gguf "
                  : info.command == Command::push       ? "FOLDER|FILE.gguf REPO "
                                                        : ""));
}

/// The file's other keys may be another tool's.
std::string cache_dir_in(const Path& file) {
  Reading reading;
  reading.try_apply(parse_yaml_file(file), /*is_flags=*/false);
  return reading.settings.cache_dir;
}

void dispatch(std::span<const std::string> arguments) {
  const std::string& first = arguments.front();
  if (first == "--version") {
    cli::print("weft " WEFT_VERSION "\n");
  } else if (first == "--help-markdown") {
    cli::print(settings_markdown());
  } else if (first == "--help-python") {
    cli::print(settings_python());
  } else if (first == "--cache-dir-of" && arguments.size() == 2) {  // for the Python package
    cli::print(cache_dir_in(arguments[1]));
  } else if (first == "--best-weights-of" && arguments.size() == 2) {  // likewise
    cli::print(cli::best_weights_of(arguments[1]));
  } else if (first == "report" && std::ranges::any_of(arguments, asks_for_help)) {
    cli::print(
        fmt::format("weft report: {}\n\nusage: weft report RUN… [--output FILE]\n"
                    "RUN is a run's output_dir. The page is comparison.html by default.\n",
                    report_job));
  } else if (first == "report") {
    cli::report(arguments.subspan(1));
  } else if (asks_for_help(first) || first == "help") {
    cli::print(overview());
  } else if (first == worker_command) {
    cli::worker();
  } else {
    run_command(command_named(first), arguments.subspan(1));
  }
}

}  // namespace

void cli::print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), log::results()) != text.size() ||
      std::fflush(log::results()) != 0) {
    fail("cannot write to standard output: {}.", system_error_text());
  }
}

int run_cli(std::span<const std::string> arguments) {
  if (arguments.empty()) {
    std::fputs(overview().c_str(), stderr);
    return 2;
  }
  std::signal(SIGXFSZ, SIG_IGN);  // so that a file past `ulimit -f` is an error like a full disk
  try {
    dispatch(arguments);
    return 0;
  } catch (const cli::StoppedBySignal&) {
    return EX_TEMPFAIL;
  } catch (const std::exception& error) {
    log::write(log::Level::error, explain_failure(error));
    return exit_status(error);
  }
}

}  // namespace weft
