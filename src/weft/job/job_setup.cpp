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

/// Paths may differ between hosts, and the run's name is the first rank's alone.
Json shared_settings(const Settings& settings, Command command) {
  Json values = to_json(settings, command);
  for (const SettingInfo& info : all_settings()) {
    if (info.is_path || info.is_per_host || info.key == "run_name") values.erase(info.key);
  }
  return values;
}

/// The same for two processes that would read the same files.
std::string view_of_files(const Settings& settings) {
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

void add_messages(Link::Messages& messages, int peer, const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) messages.push_back({peer, tensor});
  }
}

}  // namespace

Crew::Crew(Team& team, Command command, const Settings* settings)
    : team_(team), roster_(team), preparer_of_{0}, preparers_{0} {
  if (team.size() == 1) return;
  if (settings != nullptr) {
    compare("settings", shared_settings(*settings, command), "",
            "Give every process the same settings.");
  }
  const std::vector<std::string> views =
      team.gather("view", settings != nullptr ? view_of_files(*settings) : "");
  std::map<std::string, int> first_with{{views.front(), 0}};
  for (int rank = 1; rank < team.size(); ++rank) {
    const int launched = rank - rank % team.placement().nproc;
    const auto [first, is_new] = first_with.emplace(views[launched], rank);
    preparer_of_.push_back(first->second);
    if (is_new) preparers_.push_back(rank);
  }
  link_ = team.link("weights");
}

void Crew::compare(const std::string& topic, const Json& facts, std::string_view source,
                   std::string_view remedy) const {
  if (team_.is_first()) {
    team_.post(topic, to_bytes(facts));
    return;
  }
  const Json first = from_bytes(team_.await(topic, 0));
  for (const Json* side : {&first, &facts}) {
    for (const auto& [name, value] : side->items()) {
      const Json here = facts.value(name, Json());
      const Json there = first.value(name, Json());
      if (are_equal_in_any_order(here, there)) continue;
      reject("{}{} differs between the ranks.\nIt is {} here, and {} for {}.\n{}", name, source,
             as_shown(here), as_shown(there), team_.name_of(0), remedy);
    }
  }
}

std::vector<std::string> Crew::gather_from_preparers(const std::string& key,
                                                     const std::string& value) const {
  team_.post(fmt::format("{}/{}", key, team_.rank()), value);
  std::vector<std::string> values;
  values.reserve(preparers_.size());
  for (const int rank : preparers_)
    values.push_back(team_.await(fmt::format("{}/{}", key, rank), rank));
  return values;
}

void Crew::compare_config(const Json& config) const {
  if (preparers_.size() == 1) return;
  Json facts = config;
  for (const char* history : {"_name_or_path", "transformers_version"}) facts.erase(history);
  compare("config", facts, " in the model's config.json", "Give every host the same model.");
}

void Crew::compare_data(const Job& job) const {
  if (preparers_.size() == 1) return;
  const bool names_eval = !job.settings.eval_dataset.empty();
  Json facts = {{"dataset", describe_examples(job.train)}};
  const char* otherwise = job.command == Command::train ? "what is evaluated on" : "dataset";
  facts[names_eval ? "eval_dataset" : otherwise] = describe_examples(job.eval);
  compare("data", facts, ", once tokenized,",
          "Give every host the same data, tokenizer and chat template.");
}

void Crew::compare_weights(const ModelFiles& files, const ModelInput& model,
                           const std::string& topic) const {
  if (preparers_.size() == 1) return;
  const std::string commit = model.source().commit_of_weights();
  const std::vector<std::string> commits = gather_from_preparers(topic + " commit", commit);
  if (commit.empty() || std::ranges::count(commits, commit) < std::ssize(commits)) {
    const log::Activity activity("comparing the hosts' weights");
    Mapping digests = files.adapter_weights
                          ? StoredWeights::of_adapter(*files.adapter_weights).digests()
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

void Crew::hand_out(const Job& job) const {
  if (std::ranges::count(preparer_of_, team_.rank()) == 1) return;
  const Tensors tensors = tensors_of(job);
  Json header = {{"command", job.command},
                 {"settings", to_json(job.settings, job.command)},
                 {"model", job.model.to_json()},
                 {"reference", job.reference ? job.reference->to_json() : Json()},
                 {"fit", fit_to_json(job.fit)},
                 {"train", job.train.describe_parts()},
                 {"eval", job.eval.describe_parts()}};
  for (const Tensor& tensor : tensors) header["sizes"].push_back(tensor.numel());
  team_.post(fmt::format("job/{}", team_.rank()), to_bytes(header));
  Link::Messages messages;
  for (int rank = team_.rank() + 1; rank < team_.size(); ++rank) {
    if (preparer_of_[rank] == team_.rank()) add_messages(messages, rank, tensors);
  }
  link_->exchange(messages, {})();
  // Tokens that the cache does not keep are gone when this rank lets go of them.
  for (int rank = team_.rank() + 1; rank < team_.size(); ++rank) {
    if (preparer_of_[rank] == team_.rank()) team_.await(fmt::format("has job/{}", rank), rank);
  }
}

Job Crew::receive() const {
  const int preparer = preparer_of_[team_.rank()];
  const Json header = from_bytes(team_.await(fmt::format("job/{}", preparer), preparer));
  Job job{header["command"], settings_from_json(header["settings"]),
          ModelFiles::from_json(header["model"])};
  job.fit = fit_from_json(header["fit"]);
  if (!header["reference"].is_null()) job.reference = ModelFiles::from_json(header["reference"]);
  Tensors tensors;
  for (const int64_t size : header["sizes"]) tensors.push_back(at::empty({size}, at::kLong));
  Link::Messages messages;
  add_messages(messages, preparer, tensors);
  link_->exchange({}, messages)();
  const auto middle = tensors.begin() + std::ssize(tensors) / 2;
  job.train = Examples::from_parts(header["train"], {tensors.begin(), middle});
  job.eval = Examples::from_parts(header["eval"], {middle, tensors.end()});
  team_.post(fmt::format("has job/{}", team_.rank()), "");
  return job;
}

Json Crew::from_first(const std::string& key, const Json& value) const {
  if (!team_.is_first()) return from_bytes(team_.await(key, 0));
  if (team_.size() > 1) team_.post(key, to_bytes(value));
  return value;
}

Mesh Crew::make_side_mesh(const Place& place, const std::string& name) const {
  Link* link = team_.link(name);
  return {place, link, link};
}

Mesh Crew::make_mesh(const Settings& settings) const {
  const MeshShape shape = mesh_of(settings, team_.size());
  if (roster_.tpus != nullptr) {
    return Mesh({MeshShape({1, team_.size(), 1, 1}), team_.rank()}, link_, link_)
        .with(std::make_shared<const Pod>(Pod{shape, roster_.tpus_of_ranks, team_.rank()}));
  }
  // NCCL gives all pairs of a group as few channels as its slowest has, so this one stays small.
  const int sharing_rows = shape.size(row_sharing_axes);
  Link* weights = team_.link_with_gpus("weights", team_.size());
  return {{shape, team_.rank()},
          weights,
          sharing_rows > 1 ? team_.link_with_gpus("activations", sharing_rows) : weights};
}

}  // namespace weft
