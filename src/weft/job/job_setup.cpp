#include "weft/job/job_setup.h"

#include <unistd.h>

#include <ATen/ops/empty.h>

#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/hub/settings.h"
#include "weft/job/run_state.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/digest.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

/// The settings that all ranks must agree on. Paths may differ between hosts, and only rank 0's
/// `run_name` is used.
Json shared_settings(const Settings& settings, Command command) {
  Json values = to_json(settings, command);
  for (const SettingInfo& info : all_settings()) {
    if (info.is_path || info.is_per_host || info.key == "run_name") values.erase(info.key);
  }
  return values;
}

/// A digest that is equal for two processes that would read the same files.
std::string file_access_digest(const Settings& settings) {
  std::error_code ignored;
  Json view = {machine_id(), getuid(), std::filesystem::current_path(ignored).string(),
               HubSettings::from_environment().cache.string()};
  for (const SettingInfo& info : all_settings()) {
    if (info.is_path && info.key != "output_dir") view.push_back(info.get(settings));
  }
  const std::string bytes = to_bytes(view);
  Digest digest;
  digest.add(std::span(bytes));
  return digest.text();
}

Json describe_examples(const Examples& examples) {
  if (examples.size() == 0) return nullptr;
  return DataIdentity::of(examples).describe();
}

Tensors tensors_of(const Job& job) {
  Tensors tensors = job.train.to_tensors();
  for (const Tensor& tensor : job.eval.to_tensors()) tensors.push_back(tensor);
  return tensors;
}

void add_messages(Communicator::Messages& messages, int peer, const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) messages.push_back({peer, tensor});
  }
}

}  // namespace

JobSetup::JobSetup(ProcessGroup& process_group, Command command, const Settings* settings)
    : process_group_(process_group),
      backend_(open_backend(process_group)),
      preparer_of_{0},
      preparers_{0} {
  if (process_group.size() == 1) return;
  if (settings != nullptr) {
    compare("settings", shared_settings(*settings, command), "",
            "Give every process the same settings.");
  }
  const std::vector<std::string> views =
      process_group.gather("view", settings != nullptr ? file_access_digest(*settings) : "");
  std::map<std::string, int> first_with{{views.front(), 0}};
  for (int rank = 1; rank < process_group.size(); ++rank) {
    const int launched = rank - rank % process_group.placement().nproc;
    const auto [first, is_new] = first_with.emplace(views[launched], rank);
    preparer_of_.push_back(first->second);
    if (is_new) preparers_.push_back(rank);
  }
  communicator_ = process_group.communicator("weights");
}

void JobSetup::compare(const std::string& topic, const Json& facts, std::string_view source,
                       std::string_view remedy) const {
  if (process_group_.is_first()) {
    process_group_.post(topic, to_bytes(facts));
    return;
  }
  const Json first = from_bytes(process_group_.await(topic, 0));
  for (const Json* side : {&first, &facts}) {
    for (const auto& [name, value] : side->items()) {
      const Json here = facts.value(name, Json());
      const Json there = first.value(name, Json());
      if (are_equal_in_any_order(here, there)) continue;
      reject("{}{} differs between the ranks.\nIt is {} here, and {} for {}.\n{}", name, source,
             as_shown(here), as_shown(there), process_group_.name_of(0), remedy);
    }
  }
}

std::vector<std::string> JobSetup::gather_from_preparers(const std::string& key,
                                                         const std::string& value) const {
  process_group_.post(fmt::format("{}/{}", key, process_group_.rank()), value);
  std::vector<std::string> values;
  values.reserve(preparers_.size());
  for (const int rank : preparers_)
    values.push_back(process_group_.await(fmt::format("{}/{}", key, rank), rank));
  return values;
}

void JobSetup::compare_config(const Json& config) const {
  if (preparers_.size() == 1) return;
  Json facts = config;
  for (const char* history : {"_name_or_path", "transformers_version"}) facts.erase(history);
  compare("config", facts, " in the model's config.json", "Give every host the same model.");
}

void JobSetup::compare_data(const Job& job) const {
  if (preparers_.size() == 1) return;
  const bool names_eval = !job.settings.eval_dataset.empty();
  Json facts = {{"dataset", describe_examples(job.train)}};
  const char* otherwise = job.command == Command::train ? "what is evaluated on" : "dataset";
  facts[names_eval ? "eval_dataset" : otherwise] = describe_examples(job.eval);
  compare("data", facts, ", once tokenized,",
          "Give every host the same data, tokenizer and chat template.");
}

void JobSetup::compare_weights(const ModelFiles& files, const ModelInput& model,
                               const std::string& topic) const {
  if (preparers_.size() == 1) return;
  const std::string commit = model.source().commit_of_weights();
  const std::vector<std::string> commits = gather_from_preparers(topic + " commit", commit);
  if (commit.empty() || std::ranges::count(commits, commit) < std::ssize(commits)) {
    const log::Activity activity("comparing the hosts' weights");
    Mapping digests =
        files.adapter_weights
            ? StoredWeights::of_adapter(*files.adapter_weights, model.architecture()).digests()
            : Mapping();
    if (files.weights)
      digests.merge(StoredWeights(*files.weights, model.source_architecture()).digests());
    if (files.adapter_weights)
      digests["the adapter's config"] = FileSum::of(files.to_json()["adapter"].dump()).checksum;
    compare(topic + " weights", digests, fmt::format(" in the {}'s weights", topic),
            "Give every host the same model; --model_revision pins a Hub commit.");
  }
  gather_from_preparers(topic + " agreed", "");
}

void JobSetup::hand_out(const Job& job) const {
  if (std::ranges::count(preparer_of_, process_group_.rank()) == 1) return;
  const Tensors tensors = tensors_of(job);
  Json header = {{"command", job.command},
                 {"settings", to_json(job.settings, job.command)},
                 {"model", job.model.to_json()},
                 {"reference", job.reference ? job.reference->to_json() : Json()},
                 {"fit", budget_to_json(job.budget)},
                 {"train", job.train.describe_parts()},
                 {"eval", job.eval.describe_parts()}};
  for (const Tensor& tensor : tensors) header["sizes"].push_back(tensor.numel());
  process_group_.post(fmt::format("job/{}", process_group_.rank()), to_bytes(header));
  Communicator::Messages messages;
  for (int rank = process_group_.rank() + 1; rank < process_group_.size(); ++rank) {
    if (preparer_of_[rank] == process_group_.rank()) add_messages(messages, rank, tensors);
  }
  communicator_->exchange(messages, {})();
  // Uncached tokens vanish when this rank releases them, so wait until the others have opened them.
  for (int rank = process_group_.rank() + 1; rank < process_group_.size(); ++rank) {
    if (preparer_of_[rank] == process_group_.rank())
      process_group_.await(fmt::format("has job/{}", rank), rank);
  }
}

Job JobSetup::receive() const {
  const int preparer = preparer_of_[process_group_.rank()];
  const Json header = from_bytes(process_group_.await(fmt::format("job/{}", preparer), preparer));
  Job job{header["command"], settings_from_json(header["settings"]),
          ModelFiles::from_json(header["model"])};
  job.budget = budget_from_json(header["fit"]);
  if (!header["reference"].is_null()) job.reference = ModelFiles::from_json(header["reference"]);
  Tensors tensors;
  for (const int64_t size : header["sizes"]) tensors.push_back(at::empty({size}, at::kLong));
  Communicator::Messages messages;
  add_messages(messages, preparer, tensors);
  communicator_->exchange({}, messages)();
  const auto middle = tensors.begin() + std::ssize(tensors) / 2;
  job.train = Examples::from_parts(header["train"], {tensors.begin(), middle});
  job.eval = Examples::from_parts(header["eval"], {middle, tensors.end()});
  process_group_.post(fmt::format("has job/{}", process_group_.rank()), "");
  return job;
}

Json JobSetup::from_first(const std::string& key, const Json& value) const {
  if (!process_group_.is_first()) return from_bytes(process_group_.await(key, 0));
  if (process_group_.size() > 1) process_group_.post(key, to_bytes(value));
  return value;
}

Mesh JobSetup::make_side_mesh(const MeshCoordinate& place, const std::string& name) const {
  Communicator* communicator = process_group_.communicator(name);
  return {place, communicator, communicator};
}

Mesh JobSetup::make_mesh(const Settings& settings) const {
  return backend_->make_mesh(mesh_of(settings, process_group_.size()), process_group_);
}

}  // namespace weft
