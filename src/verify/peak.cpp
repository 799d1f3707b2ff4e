#include "verify/peak.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "driver/kernel_compiler.h"
#include "os/pages.h"
#include "runtime/machine_code.h"
#include "runtime/parse_target.h"
#include "runtime/thread_pool.h"

namespace isomorph {
namespace {

constexpr int chains = 12;

/// Each task takes `chains` independent vectors one step further: by a multiply-add, or by adding the next of memory.
Kernel chain_kernel(int lanes, bool reads_memory) {
  Kernel kernel;
  const auto add = [&](Instruction instruction) {
    kernel.code.push_back(std::move(instruction));
    return static_cast<std::int32_t>(kernel.code.size() - 1);
  };
  const auto vector = [&](Step step, std::vector<std::int32_t> operands, Op op = Op::constant) {
    return add({step, op, DType::f32, lanes, 0, std::move(operands)});
  };
  const auto index = [&](std::int64_t value) { return add({.step = Step::constant, .immediate = value}); };
  const auto compute = [&](Op op, std::int32_t a, std::int32_t b) {
    return add({.step = Step::compute, .op = op, .operands = {a, b}});
  };

  const std::int32_t memory = add({Step::pointer});
  const std::int32_t factor = vector(Step::load, {memory, index(0)});
  std::array<std::int32_t, chains> sums{};
  for (std::int64_t chain = 0; chain < chains; ++chain) {
    sums[chain] = vector(Step::declare, {});
    vector(Step::write, {sums[chain], vector(Step::load, {memory, index(chain * lanes)})});
  }
  const std::int32_t task = add({.step = Step::loop, .operands = {add({Step::begin}), add({Step::end})}});
  const std::int32_t row = compute(Op::multiply, task, index(chains * lanes));
  for (std::int64_t chain = 0; chain < chains; ++chain) {
    const std::int32_t term =
        reads_memory ? vector(Step::load, {memory, compute(Op::add, row, index(chain * lanes))}) : factor;
    vector(Step::write,
           {sums[chain], vector(Step::compute, {term, factor, vector(Step::read, {sums[chain]})}, Op::fma)});
  }
  add({Step::close});
  const std::int32_t scratch = add({Step::scratch});
  for (std::int64_t chain = 0; chain < chains; ++chain) {
    vector(Step::store, {scratch, index(chain * lanes), vector(Step::read, {sums[chain]})});
  }
  return kernel;
}

/// The best of several tries, in tasks a second.
double rate_of(const Job& job, int tries) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int attempt = 0; attempt < tries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    run_in_parallel(job);
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(job.tasks) / best.count();
}

}  // namespace

Peak measure_peak(const CompileOptions& options, int threads) {
  const Target target = parse_target(options.target);
  const int lanes = target.machine.lanes;
  const CompiledKernels compiled = compile_kernels(std::array{chain_kernel(lanes, false), chain_kernel(lanes, true)},
                                                   target.cpu, {.cache = options.cache});
  const MachineCode code(compiled.machine_code);

  const std::int64_t task_bytes = std::int64_t{4} * chains * lanes;
  const Pages memory = Pages::resident(std::size_t{256} << 20);
  const Pages scratch = Pages::resident(threads * task_bytes);
  const auto address = reinterpret_cast<std::int64_t>(memory.data());
  const auto job = [&](int kernel, std::int64_t tasks) {
    return Job{code.kernel(compiled.symbols[kernel]), &address, tasks, tasks, scratch.data(), task_bytes, threads};
  };
  return {.flops = rate_of(job(0, std::int64_t{200'000} * threads), 60) * 2 * chains * lanes,
          .bytes = rate_of(job(1, std::ssize(memory) / task_bytes), 5) * static_cast<double>(task_bytes)};
}

}  // namespace isomorph
