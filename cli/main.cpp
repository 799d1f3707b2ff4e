#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "commands.h"
#include "import/front_end.h"
#include "os/atomic_file.h"
#include "os/library.h"
#include "os/pages.h"
#include "report.h"
#include "runtime/thread_pool.h"

namespace isomorph::cli {
namespace {

void add_list(CLI::App& command, const char* flag, std::vector<std::string>& items, const char* form,
              const char* help) {
  command.add_option(flag, items, help)->type_name(form)->allow_extra_args(false);
}

CLI::Validator at_least(int least) {
  const auto complaint = [least](const std::string& text) {
    const double number = std::strtod(text.c_str(), nullptr);
    return number >= least && std::isfinite(number) ? "" : "give a number of " + std::to_string(least) + " or more";
  };
  return {complaint, ""};
}

void add_model_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("model", arguments.model, "An ONNX file, IR text, or a .iso file")->required();
  command.add_flag("--json", arguments.json, "Print the report as JSON");
  add_list(command, "--shape", arguments.shapes, "NAME=1,3,h,w",
           "Compile for this shape of an input; names stay symbolic");
  add_list(command, "--constant", arguments.constants, "NAME=VALUE",
           "Fix an input to numbers, or to a .npy or .pb file");
  add_list(command, "--value", arguments.values, "NAME",
           "Give this value of the graph, instead of the graph's outputs");
  command.add_flag("--newer-opsets", arguments.newer_opsets, "Read an unknown opset as the newest known");
}

void add_compile_flags(CLI::App& command, Arguments& arguments) {
  add_model_flags(command, arguments);
  command
      .add_option("--target", arguments.target,
                  "host, x86-64-v3, x86-64-v4, aarch64, or an LLVM CPU name such as znver4; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join)
      ->delimiter(',');
  command.add_option("--precision", arguments.precision, "f32, or bf16 for faster and coarser products");
  command.add_option("--padding", arguments.padding, "compute, or skip to give zeros where the attention mask hides");
  command.add_flag("--exact", arguments.exact, "Keep the model's own arithmetic, step by step");
  command.add_option("-O,--opt-level", arguments.opt_level,
                     "0 has no fusion, layout change or tuned kernel; default 3");
  command.add_option("--seed", arguments.seed, "For random inputs and random operators");
  command.add_flag("--no-cache", arguments.no_cache, "Neither read nor write the disk cache");
  command.add_option("--cache", arguments.cache, "Let the disk cache take the weights in --constant too")
      ->check(CLI::IsMember({"weights"}))
      ->excludes("--no-cache");
  add_list(command, "--dump-after", arguments.dumps, "PASS", "Print the IR after this pass, the schedule, or all");
}

void add_run_flags(CLI::App& command, Arguments& arguments) {
  add_compile_flags(command, arguments);
  add_list(command, "-i,--input", arguments.inputs, "[NAME=]FILE", "Read a .npy, .npz or .pb file; others are random");
  command.add_option("-t,--threads", arguments.threads, "Default: one for each CPU");
}

void add_session_flags(CLI::App& command, Arguments& arguments) {
  add_run_flags(command, arguments);
  command.add_flag("--share", arguments.share, "Keep a .iso file mapped; it must not be written over meanwhile");
}

void add_timing_flags(CLI::App& command, Arguments& arguments) {
  add_session_flags(command, arguments);
  command.add_option("--seconds", arguments.seconds, "How long to measure; default 1")->check(at_least(0));
  command.add_option("--runs", arguments.runs, "Measure this many runs instead")->check(at_least(1));
}

void add_check_flags(CLI::App& command, Arguments& arguments) {
  add_run_flags(command, arguments);

  command
      .add_option("--rtol", arguments.rtol,
                  "A float may be off by this share of its size; the default follows the types")
      ->check(at_least(0));
  command.add_option("--atol", arguments.atol, "And by this much more; default: that share of a typical element")
      ->check(at_least(0));
}

void add_output_file(CLI::App& command, Arguments& arguments, const char* help) {
  command.add_option("-o,--output", arguments.outputs, help)->type_name("FILE")->expected(1)->allow_extra_args(false);
}

int dispatch(int count, char** words) {
  CLI::App app("Compiles ONNX models for this CPU and runs them.", "isomorph");
  app.set_version_flag("--version", version_line());
  app.require_subcommand(1);
  Arguments arguments{.command = count > 0 ? words[0] : ""};
  int status = 0;
  const auto add_command = [&](const char* name, int (*action)(const Arguments&), const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&, action] { status = action(arguments); });
  };

  CLI::App& compiling = add_command("compile", compile, "Write a .iso file, which runs without the compiler");
  add_compile_flags(compiling, arguments);
  add_output_file(compiling, arguments, "Default: the model's name with .iso, in this folder");
  CLI::App& running = add_command("run", run, "Run a model, and show or save its outputs");
  add_session_flags(running, arguments);
  add_list(running, "-o,--output", arguments.outputs, "[NAME=]FILE", "Write one output as .npy or .pb, or all as .npz");
  CLI::App& timing = add_command("bench", bench, "Measure a model's latency");
  add_timing_flags(timing, arguments);
  timing.add_option("--against", arguments.against, "Time that Python package too, and compare the outputs")
      ->check(CLI::IsMember({"onnxruntime"}))
      ->excludes("--value");
  CLI::App& profiling = add_command("profile", profile, "Show where a model's time goes, kernel by kernel");
  add_timing_flags(profiling, arguments);
  profiling.add_option("--sort", arguments.sort, "List the slowest kernels first; default: in the order of running")
      ->check(CLI::IsMember({"time", "order"}));
  profiling.add_option("--cores", arguments.cores, "Project the speed-up on this many cores, and name what limits it")
      ->check(CLI::Range(1, max_threads));
  profiling.add_option("--trace", arguments.trace, "Write a trace that Perfetto opens")->type_name("FILE");
  profiling.add_option("--html", arguments.html, "Write a page with the graph of kernels")->type_name("FILE");
  profiling.add_flag("--passes", arguments.passes, "Compile afresh, and show the time of each compiler pass too");
  CLI::App& inspecting = add_command("inspect", inspect, "Describe a model, and list all that stops it from compiling");
  add_model_flags(inspecting, arguments);
  const auto list_operators = [] {
    std::fputs(front_end_named("ONNX").list_operators().c_str(), stdout);
    throw CLI::Success();
  };
  inspecting.add_flag_callback("--operators", list_operators, "List the supported operators instead, and exit");
  CLI::App& checking = add_command("check", check, "Compare the compiled model's outputs with the interpreter's");
  add_check_flags(checking, arguments);
  add_list(checking, "--expected", arguments.expected, "[NAME=]FILE", "Compare with a .npy, .npz or .pb file");
  CLI::App& diffing = add_command("diff", diff, "Find where the two part, and write a small model that shows it");
  add_check_flags(diffing, arguments);
  add_output_file(diffing, arguments, "Default: the model's name with .diff.onnx or .diff.ir, in this folder");
  CLI::App& caching = add_command("cache", cache, "Show the disk cache, or clear it");
  caching.add_option("action", arguments.action, "Default: show")->check(CLI::IsMember({"show", "clear"}));
  caching.add_flag("--json", arguments.json, "Print the report as JSON");

  try {
    app.parse(count, words);
    expect_written(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "standard output");
    return status;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0 || !app.get_subcommands().empty()) return app.exit(error) == 0 ? 0 : 2;
    print_note((count > 1 ? "there is no command \"" + std::string(words[1]) + "\"\n\n" : "") + app.help());
    return 2;
  } catch (const Error& error) {
    print_error(error, arguments.json);
  } catch (const std::bad_alloc&) {
    print_error(out_of_memory(), arguments.json);
  } catch (const std::exception& error) {
    print_error(Error({ErrorCode::internal, error.what(), "please report this with the model"}), arguments.json);
  }
  return 1;
}

}  // namespace
}  // namespace isomorph::cli

int main(int count, char** words) {
  isomorph::know_own_folder(words);
  isomorph::survive_oversized_writes();
  return isomorph::cli::dispatch(count, words);
}
