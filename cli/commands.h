#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace isomorph::cli {

/// The command line. main.cpp describes each flag.
struct Arguments {
  std::string command;  ///< As it was called.
  std::string model;
  bool json = false;
  std::vector<std::string> shapes;
  std::vector<std::string> constants;
  std::vector<std::string> values;
  bool newer_opsets = false;

  std::vector<std::string> inputs;
  std::string target = "host";
  std::string precision = "f32";
  std::string padding = "compute";
  int opt_level = 3;
  bool exact = false;
  int threads = 0;
  std::optional<std::int64_t> seed;
  bool no_cache = false;
  std::string cache;
  bool share = false;
  std::vector<std::string> dumps;

  std::vector<std::string> outputs;
  double seconds = 1;
  int runs = 0;
  std::string against;
  std::string sort;
  int cores = 0;
  std::string trace;
  std::string html;
  bool passes = false;
  std::string action;

  std::vector<std::string> expected;
  std::optional<double> rtol;
  std::optional<double> atol;
};

// Each gives the exit status.
int compile(const Arguments& arguments);
int run(const Arguments& arguments);
int bench(const Arguments& arguments);
int profile(const Arguments& arguments);
int inspect(const Arguments& arguments);
int check(const Arguments& arguments);
int diff(const Arguments& arguments);
int cache(const Arguments& arguments);

std::string version_line();

}  // namespace isomorph::cli
