#include "weft/launch/placement.h"

#include <map>

#include "support.h"
#include "weft/launch/gpu_assignment.h"

namespace weft {
namespace {

using Variables = std::map<std::string, std::string>;

Placement placement_with(const Variables& variables, const LaunchSettings& settings = {}) {
  struct Restore {
    const Variables& variables;
    ~Restore() {
      for (const auto& [name, value] : variables) unsetenv(name.c_str());
    }
  } const restore{variables};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  return find_placement(settings);
}

Variables slurm_task(Variables changes = {}) {
  changes.insert({{"SLURM_JOB_ID", "77"},
                  {"SLURM_STEP_ID", "0"},
                  {"SLURM_PROCID", "2"},
                  {"SLURM_NTASKS", "4"},
                  {"SLURM_STEP_NUM_NODES", "2"},
                  {"SLURM_STEP_NODELIST", "gpu[3,5]"}});
  return changes;
}

TEST(Placement, AProcessWithItsHostToItselfTakesAllItsGpus) {
  const LaunchSettings eight{.nproc = std::nullopt, .gpus = 8};
  EXPECT_EQ(placement_with({}, eight).nproc, 8);
  EXPECT_EQ(placement_with(slurm_task({{"SLURM_STEP_NUM_NODES", "4"}}), eight).nproc, 8);
  EXPECT_EQ(placement_with(slurm_task(), eight).nproc, 1);
  EXPECT_EQ(placement_with({{"RANK", "0"}, {"WORLD_SIZE", "1"}}, eight).nproc, 1);
  EXPECT_EQ(placement_with({}, {.nproc = std::nullopt}).nproc, 1);
}

TEST(GpuAssignment, GivesEachRankAGpuOfItsOwn) {
  using testing::ElementsAre;
  EXPECT_THAT(assign_gpus({{"a", "b"}, {"a", "b"}, {"c", "d"}, {"c", "d"}}),
              ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(assign_gpus({{"b"}, {"a"}}), ElementsAre(0, 0));
  EXPECT_THAT(assign_gpus({{"a", "b"}, {"a"}}), ElementsAre(1, 0));
  EXPECT_THAT(assign_gpus({{"a", "b"}, {"b", "a"}, {"a"}}), ElementsAre(0, 0, -1));
}

TEST(Placement, FindsTheFirstNodeOfASlurmList) {
  EXPECT_EQ(first_slurm_node("gpu[3,5]"), "gpu3");
  EXPECT_EQ(first_slurm_node("red,green"), "red");
  EXPECT_EQ(first_slurm_node("head,gpu[08-10]"), "head");
  EXPECT_EQ(first_slurm_node("r1-n[007-009,012]"), "r1-n007");
  EXPECT_EQ(first_slurm_node("rack[2-3]-n[01-16].ib,x"), "rack2-n01.ib");
}

TEST(Placement, ASlurmTaskMayStandForSeveralRanks) {
  const Placement placement = placement_with(slurm_task(), {.nproc = 8});
  EXPECT_EQ(placement.rank(), 16);
  EXPECT_EQ(placement.ranks(), 32);
  EXPECT_EQ(placement.coordinator.host, "gpu3");
  const Placement next_step = placement_with(slurm_task({{"SLURM_STEP_ID", "1"}}));
  EXPECT_NE(next_step.coordinator.port, placement.coordinator.port);
  const Placement one_node = placement_with(slurm_task({{"SLURM_STEP_NUM_NODES", "1"}}));
  EXPECT_EQ(one_node.coordinator.host, "127.0.0.1");
}

TEST(Placement, AShellOrScriptInAnAllocationWaitsForNobody) {
  EXPECT_EQ(placement_with({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}).ranks(), 1);
  EXPECT_EQ(placement_with(slurm_task({{"SLURM_STEP_ID", "4294967290"}})).ranks(), 1);
  EXPECT_EQ(placement_with(slurm_task(), {.num_processes = 1}).ranks(), 1);
}

TEST(Placement, SettingsWinOverTorchrunAndThatOverSlurm) {
  const Variables both = slurm_task(
      {{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"MASTER_ADDR", "fd00::1"}, {"MASTER_PORT", "29500"}});
  EXPECT_EQ(placement_with(both).rank(), 5);
  EXPECT_EQ(placement_with(both).coordinator.to_string(), "[fd00::1]:29500");
  const Placement given = placement_with(both, {.coordinator_address = "a:1", .process_id = 7});
  EXPECT_EQ(given.rank(), 7);
  EXPECT_EQ(given.coordinator.to_string(), "a:1");
}

TEST(Placement, NamesWhatIsMissingOrWrong) {
  const auto finding = [](const LaunchSettings& settings) {
    return [settings] { find_placement(settings); };
  };
  EXPECT_THAT(finding({1, "a:1"}), rejects_with("num_processes is missing"));
  EXPECT_THAT(finding({1, "a:1", 2}), rejects_with("process_id is missing"));
  EXPECT_THAT(finding({1, "", 2, 0}), rejects_with("coordinator_address is missing"));
  EXPECT_THAT(finding({1, "a:1", 2, 2}), rejects_with("process 2 of 2", "count from 0"));
  for (const char* address : {"a", "a:", ":1", "a:0", "a:65536", "tcp://a:1", "::1:5"}) {
    EXPECT_THAT(finding({1, address, 2, 0}), rejects_with(address, "node1:29500"));
  }
}

}  // namespace
}  // namespace weft
