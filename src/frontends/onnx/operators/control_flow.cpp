// If, Loop and Scan.

#include <unordered_map>

#include "frontends/onnx/node.h"
#include "ops/control.h"
#include "ops/counters.h"
#include "ops/fork.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

Values values_between(const Values& values, std::size_t first, std::size_t limit) {
  return {values.begin() + std::ptrdiff_t(first), values.begin() + std::ptrdiff_t(limit)};
}

/// Why a subgraph cannot run on tensors of the shapes at hand; empty if `import` succeeds.
std::string misfit_of(const std::function<void()>& import) {
  try {
    import();
    return {};
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::shape_mismatch) throw;
    return fmt::format("{}: {}", error.diagnostic().where, error.diagnostic().cause);
  }
}

Values import_if(const OnnxNode& node) {
  const GraphProto& then_graph = node.graph("then_branch");
  const GraphProto& else_graph = node.graph("else_branch");
  const auto take = [&](std::int64_t holds) { return node.import_graph(holds != 0 ? then_graph : else_graph, {}); };
  const Value condition = only_element(node.input(0));
  if (const Tensor* known = condition.constant()) return take(known->integer_at(0));
  if (condition.dtype() != DType::boolean) bad_type("the condition should be a bool");
  return Fork(condition).join(take);
}

/// The scan output of no trips, shaped as the body declares its rows.
Value no_rows(const TypeProto& row) {
  Extents shape{0};
  for (const Dimension& dimension : row.shape.value_or(std::vector<Dimension>{})) {
    const auto* size = std::get_if<std::int64_t>(&dimension);
    shape.push_back(size != nullptr ? *size : 0);
  }
  return Value(Tensor::zeros(dtype_from_onnx(row.data_type), shape));
}

/// A scan output. Without trips, a size that only a trip could tell is the one that the body declares.
Value as_declared(const Value& rows, const TypeProto& row) {
  if (as_tensor(rows.type()) == nullptr || !row.shape || std::ssize(*row.shape) != rows.rank() - 1) return rows;
  Shape shape = rows.shape();
  for (std::size_t axis = 1; const Dimension& dimension : *row.shape) {
    const auto* declared = std::get_if<std::int64_t>(&dimension);
    if (declared != nullptr && !shape[axis].as_integer()) shape[axis] = select(shape[0] == 0, *declared, shape[axis]);
    ++axis;
  }
  return reshape(rows, shape);
}

/// The last carried values and then the scan outputs, which the body gives last.
Values outputs_of(const LoopResults& results, const GraphProto& body) {
  Values outputs = results.carried;
  for (std::size_t position = 0; const ValueInfoProto& row : std::span(body.outputs).last(results.sequences.size())) {
    const auto rank = row.type.shape ? std::optional<std::int64_t>(std::ssize(*row.type.shape)) : std::nullopt;
    const auto shaped = [&](const Value& rows) { return as_declared(rows, row.type); };
    outputs.push_back(for_outcomes(results.stacked(position++, rank), shaped));
  }
  return outputs;
}

/// The outputs of a loop whose body cannot run, and so must not start.
Values skip_loop(const LoopForm& form, const GraphProto& body, const std::string& failure) {
  const Expr allowed = form.condition ? read_integer(only_element(form.condition)) != 0 : boolean(true);
  require_that(!allowed || form.most_trips.value_or(1) <= 0, "the body fails at " + failure);
  Values outputs = form.initial;
  for (const ValueInfoProto& row : std::span(body.outputs).last(form.collected_count)) {
    outputs.push_back(no_rows(row.type));
  }
  return outputs;
}

/// For each carried value, whether the body of a Loop gives it back as it is.
std::vector<bool> passed_through(const GraphProto& body, std::size_t count) {
  std::unordered_map<std::string_view, std::string_view> sources;
  const auto source_of = [&](std::string_view name) { return sources.contains(name) ? sources[name] : name; };
  for (const NodeProto& node : body.nodes) {
    if (node.domain.empty() && node.op_type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1) {
      sources.emplace(node.outputs[0], source_of(node.inputs[0]));
    }
  }
  std::vector<bool> unchanged(count);
  for (std::size_t i = 0; i < count && 2 + i < body.inputs.size(); ++i) {
    unchanged[i] = source_of(body.outputs[1 + i].name) == body.inputs[2 + i].name;
  }
  return unchanged;
}

Values import_loop(const OnnxNode& node) {
  const GraphProto& body = node.graph("body");
  LoopForm form{.condition = node.optional_input(1), .initial = node.inputs(2)};
  if (node.optional_input(0)) form.most_trips = read_integer(only_element(node.input(0)));
  const std::size_t carried_count = form.initial.size();
  if (body.outputs.size() <= carried_count) invalid("the body must give a condition and each carried value");
  form.collected_count = body.outputs.size() - 1 - carried_count;
  // Some exporters make the counter a list of one.
  const std::size_t counter_rank =
      body.inputs.empty() ? 0 : body.inputs[0].type.shape.value_or(std::vector<Dimension>{}).size();
  const std::vector<bool> unchanged = passed_through(body, carried_count);
  form.body = [&](const Expr& trip, Values arguments) {
    // Exporters carry weights through a loop, which kernels can pack only as constants.
    for (std::size_t i = 0; i < carried_count; ++i) {
      if (unchanged[i]) arguments[i] = form.initial[i];
    }
    const TensorType* flag = as_tensor(form.condition.type());
    const Value running = reshape(dimension(DType::boolean, 1), Shape(flag != nullptr ? flag->shape.size() : 0, 1));
    arguments.insert(arguments.begin(), {reshape(dimension(DType::i64, trip), Shape(counter_rank, 1)), running});
    const Values results = node.import_graph(body, arguments);
    return Trip{values_between(results, 1, 1 + carried_count),
                values_between(results, 1 + carried_count, results.size()), results[0]};
  };
  LoopResults results;
  const std::string failure = misfit_of([&] { results = loop_with_counters(form); });
  if (!failure.empty()) return skip_loop(form, body, failure);
  for (std::size_t i = 0; i < carried_count; ++i) {
    if (unchanged[i]) results.carried[i] = form.initial[i];
  }
  return outputs_of(results, body);
}

/// The last states and then the stacked outputs, of `body` run over the first `trips` rows of `scanned`.
Values scan(const OnnxNode& node, const Values& states, const Values& scanned, const Expr& trips) {
  const GraphProto& body = node.graph("body");
  if (body.outputs.size() < states.size()) invalid("the body must give each state");
  const std::size_t collected_count = body.outputs.size() - states.size();
  const LoopResults results =
      loop({trips, {}, states, collected_count, [&](const Expr& trip, Values arguments) {
              for (const Value& x : scanned) arguments.push_back(row_of(x, trip));
              const Values all = node.import_graph(body, arguments);
              return Trip{values_between(all, 0, states.size()), values_between(all, states.size(), all.size())};
            }});
  return outputs_of(results, body);
}

std::size_t count_states(const OnnxNode& node, const Values& inputs) {
  const std::int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) invalid("num_scan_inputs must count some of the inputs");
  return inputs.size() - scanned;
}

std::vector<std::int64_t> one_for_each(const OnnxNode& node, std::string_view attribute, std::size_t count) {
  std::vector<std::int64_t> list = node.integers(attribute, std::vector<std::int64_t>(count));
  if (list.size() != count) invalid(fmt::format("{} must have {} entries", attribute, count));
  return list;
}

Values with_equal_lengths(Values tensors) {
  for (Value& x : tensors) {
    expect_rank(x.tensor_type(), 1);
    x = require_shape(x, with(x.shape(), 0, tensors.front().shape()[0]), "an input to scan");
  }
  return tensors;
}

Values import_scan(const OnnxNode& node) {
  const Values inputs = node.inputs();
  const std::size_t states = count_states(node, inputs);
  Values scanned = values_between(inputs, states, inputs.size());
  const auto axes = one_for_each(node, "scan_input_axes", scanned.size());
  const auto backward = one_for_each(node, "scan_input_directions", scanned.size());
  for (std::size_t i = 0; i < scanned.size(); ++i) {
    scanned[i] = move_axis(backward[i] != 0 ? reverse(scanned[i], axes[i]) : scanned[i], axes[i], 0);
  }
  scanned = with_equal_lengths(scanned);

  Values outputs = scan(node, values_between(inputs, 0, states), scanned, scanned[0].shape()[0]);
  const auto output_axes = one_for_each(node, "scan_output_axes", outputs.size() - states);
  const auto prepended = one_for_each(node, "scan_output_directions", output_axes.size());
  for (std::size_t i = 0; i < output_axes.size(); ++i) {
    Value& output = outputs[states + i];
    output = for_outcomes(output, [&](const Value& rows) {
      return move_axis(prepended[i] != 0 ? reverse(rows, 0) : rows, 0, output_axes[i]);
    });
  }
  return outputs;
}

/// Every tensor has a batch axis first, and each of its rows is scanned to a length of its own.
Values import_batched_scan(const OnnxNode& node) {
  const Values inputs = with_equal_lengths(node.inputs(1));
  const std::size_t states = count_states(node, inputs);
  const auto backward = one_for_each(node, "directions", inputs.size() - states);
  const Expr batch = inputs[0].shape()[0];
  const Value lengths = node.optional_input(0) ? require_shape(node.input(0), {batch}, "sequence_lens") : Value();

  const auto scan_row = [&](const Expr& row, const Values& /*carried*/) {
    Values rows;
    for (const Value& input : inputs) rows.push_back(row_of(input, row));
    Values scanned = with_equal_lengths(values_between(rows, states, rows.size()));
    const Expr longest = scanned[0].shape()[0];
    const Expr length = lengths ? read_integer(row_of(lengths, row)) : longest;
    for (std::size_t i = 0; i < scanned.size(); ++i) {
      scanned[i] = slice(scanned[i], 0, 0, length);
      if (backward[i] != 0) scanned[i] = reverse(scanned[i], 0);
    }
    Values outputs = scan(node, values_between(rows, 0, states), scanned, length);
    for (Value& output : std::span(outputs).subspan(states)) output = with_extent(output, 0, longest);
    return Trip{.collected = outputs};
  };
  const LoopResults results = loop({batch, {}, {}, node.graph("body").outputs.size(), scan_row});
  Values outputs;
  for (std::size_t i = 0; i < results.sequences.size(); ++i) outputs.push_back(results.stacked(i));
  return outputs;
}

void import_control_flow(OnnxTable& onnx) {
  onnx.add("If", Since{1}, import_if);
  onnx.add("Loop", Since{1}, import_loop);
  onnx.add("Scan", Since{8}, import_batched_scan);
  onnx.add("Scan", Since{9}, import_scan);
}

const bool registered = register_onnx(import_control_flow);

}  // namespace
}  // namespace isomorph
