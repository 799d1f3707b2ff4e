#include "os/cpus.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace isomorph {
namespace {

/// `limits` are files below /sys/fs/cgroup.
std::int64_t quota_of(const std::string& groups, std::map<std::string, std::string> limits) {
  const std::filesystem::path root = testing::TempDir() + "cgroups-" + std::to_string(getpid());
  limits["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, content] : limits) {
    const std::filesystem::path file = (root / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << content << '\n';
  }
  const std::int64_t quota = cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsRoundedUp) {
  EXPECT_EQ(quota_of("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(quota_of("0::/", {{"cpu.max", "1000 100000"}}), 1);
  EXPECT_EQ(quota_of("0::/", {{"cpu.max", "max 100000"}}), 0);
  EXPECT_EQ(quota_of("", {}), 0);
}

TEST(CpuQuota, IsTheLeastOfTheGroupAndThoseAbove) {
  EXPECT_EQ(quota_of("0::/a/b", {{"a/cpu.max", "2 1"}, {"a/b/cpu.max", "4 1"}, {"c/cpu.max", "1 1"}}), 2);
  EXPECT_EQ(quota_of("0::/a/b", {{"a/cpu.max", "max 1"}, {"a/b/cpu.max", "4 1"}}), 4);
}

TEST(CpuQuota, IsReadFromVersionOneToo) {
  const std::string groups = "3:cpuset:/other\n2:cpu,cpuacct:/docker/a\n0::/";
  EXPECT_EQ(quota_of(groups, {{"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}), 2);
  EXPECT_EQ(quota_of(groups, {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}), 0);
  EXPECT_EQ(quota_of(groups, {{"cpu/other/cpu.cfs_quota_us", "1"}, {"cpu/other/cpu.cfs_period_us", "1"}}), 0);
}

}  // namespace
}  // namespace isomorph
