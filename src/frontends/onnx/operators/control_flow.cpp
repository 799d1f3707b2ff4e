// If, Loop and Scan.

#include "frontends/onnx/node.h"
#include "ops/control.h"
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

/// A branch, or why it cannot run on tensors of the shapes at hand.
struct Branch {
  Block block;
  std::string failure;

  Branch(const OnnxNode& node, const GraphProto& graph)
      : failure(misfit_of([&] { block = make_block([&] { return node.import_graph(graph, {}); }); })) {}
};

bool differ_in_rank(const Type& a, const Type& b) {
  return as_tensor(a) != nullptr && as_tensor(b) != nullptr && as_tensor(common_type(a, b)) == nullptr;
}

Values import_if(const OnnxNode& node) {
  const GraphProto& then_graph = node.graph("then_branch");
  const GraphProto& else_graph = node.graph("else_branch");
  const auto take = [&](bool taken) { return node.import_graph(taken ? then_graph : else_graph, {}); };
  const Value condition = reshape(node.input(0), {});
  if (const Tensor* known = condition.constant()) return take(known->integer_at(0) != 0);

  const Branch yes(node, then_graph);
  const Branch no(node, else_graph);
  if (!yes.failure.empty() || !no.failure.empty()) {
    const bool taken = yes.failure.empty();
    require_that(read_integer(condition) == (taken ? 1 : 0), "the branch taken fails at " + (taken ? no : yes).failure);
    return take(taken);
  }
  // Exporters guard a Squeeze in this way. What follows needs the rank, so the model is specialised.
  if (known_integers(condition) && !std::ranges::equal(yes.block.types, no.block.types, std::not_fn(differ_in_rank))) {
    return take(node.constant_input(0).integer_at(0) != 0);
  }
  return branch(condition, yes.block, no.block);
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
Value rows_of(const LoopResults& results, std::size_t position, const TypeProto& row) {
  const Value rows = results.stacked(position);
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
    outputs.push_back(rows_of(results, position++, row.type));
  }
  return outputs;
}

/// The outputs of a loop whose body cannot run, and so must not start.
Values skip_loop(const LoopForm& form, const GraphProto& body, const std::string& failure) {
  const Expr allowed = form.condition ? read_integer(form.condition) != 0 : boolean(true);
  require_that(!allowed || form.most_trips.value_or(1) <= 0, "the body fails at " + failure);
  Values outputs = form.initial;
  for (const ValueInfoProto& row : std::span(body.outputs).last(form.collected_count)) {
    outputs.push_back(no_rows(row.type));
  }
  return outputs;
}

Values import_loop(const OnnxNode& node) {
  const GraphProto& body = node.graph("body");
  LoopForm form{.most_trips = node.optional_size(0), .condition = node.optional_input(1), .initial = node.inputs(2)};
  const std::size_t carried_count = form.initial.size();
  if (body.outputs.size() <= carried_count) invalid("the body must give a condition and each carried value");
  form.collected_count = body.outputs.size() - 1 - carried_count;
  // Some exporters make the counter a list of one.
  const std::size_t counter_rank =
      body.inputs.empty() ? 0 : body.inputs[0].type.shape.value_or(std::vector<Dimension>{}).size();
  form.body = [&](const Expr& trip, Values arguments) {
    const Value running = reshape(dimension(DType::boolean, 1), Shape(form.condition ? form.condition.rank() : 0, 1));
    arguments.insert(arguments.begin(), {reshape(dimension(DType::i64, trip), Shape(counter_rank, 1)), running});
    const Values results = node.import_graph(body, arguments);
    return Trip{values_between(results, 1, 1 + carried_count),
                values_between(results, 1 + carried_count, results.size()), results[0]};
  };
  LoopResults results;
  const std::string failure = misfit_of([&] { results = loop(form); });
  return failure.empty() ? outputs_of(results, body) : skip_loop(form, body, failure);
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
    output = move_axis(prepended[i] != 0 ? reverse(output, 0) : output, 0, output_axes[i]);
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
