#include <algorithm>
#include <utility>

#include "expr/analysis.h"
#include "ir/rewrite_log.h"
#include "ops/positions.h"
#include "schedule/plan.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

bool may_fault(const FusedCall& fused) {
  const Call& call = *fused.call;
  if (!call.op()->element) return true;
  std::vector<View> operands;
  for (const Term& arg : call.args) {
    const TensorType type = Value(arg).tensor_type();
    operands.push_back({type, [type](const Index&) { return variable("element", type.dtype); }});
  }
  bool faults = false;
  visit_nodes(call.op()->element(call.attrs, counters_over(fused.type.shape), operands),
              [&](const Expr& node) { return !(faults |= node.op() == Op::require); });
  return faults;
}

}  // namespace

EmittedSchedule emit_kernels(Schedule& schedule) {
  const std::vector<FusedCall>& calls = schedule.calls;
  std::vector<Launch> launches;
  for (auto& [root, group, plan, flops, bytes] : schedule.launches) {
    check_interrupt();
    const RewriteScope scope(node_of(calls, root));
    KernelBuilder kernel(schedule.options.machine, schedule.buffers);
    std::exchange(plan.emit, {})(kernel);
    Launch& launch = launches.emplace_back(kernel.finish());
    launch.method = plan.method;
    launch.flops = flops;
    launch.bytes = bytes;
    if (launch.may_fault) std::ranges::stable_partition(group, [&](std::size_t i) { return may_fault(calls[i]); });
    for (const std::size_t i : group) {
      const std::string& origin = calls[i].call->origin;
      if (!origin.empty() && std::ranges::count(launch.origins, origin) == 0) launch.origins.push_back(origin);
    }
  }
  return schedule.buffers.finish(std::move(launches));
}

}  // namespace isomorph
