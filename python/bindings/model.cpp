#include "driver/model.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>

#include "bindings.h"
#include "import/external_data.h"
#include "ir/rewrite_log.h"
#include "out_arrays.h"
#include "runtime/state.h"
#include "support/error.h"

namespace isomorph {
namespace {

using namespace nb::literals;

/// `convert()`, with any Error placed at the input of that name.
auto for_input(std::string_view name, auto&& convert) {
  try {
    return convert();
  } catch (const Error& error) {
    throw error.at("input \"" + std::string(name) + '"');
  }
}

UserPass to_pass(nb::handle name, nb::handle function) {
  const std::shared_ptr<PyObject> held = share(function);
  return {from_text(name), [held](const Term& module, const CompileOptions& /*options*/) {
            const nb::gil_scoped_acquire gil;
            return nb::cast<Term>(nb::handle(held.get())(to_node(module)));
          }};
}

void init_options(CompileOptions* self, const nb::dict& shapes, const nb::dict& constants, const nb::list& outputs,
                  nb::handle target, nb::handle precision, nb::handle padding, int opt_level, int threads,
                  std::optional<std::int64_t> seed, bool cache, bool cache_weights, bool exact, bool newer_opsets,
                  const nb::list& passes) {
  CompileOptions options{.target = from_text(target),
                         .precision = from_text(precision),
                         .padding = from_text(padding),
                         .opt_level = opt_level,
                         .exact = exact,
                         .newer_opsets = newer_opsets,
                         .threads = threads,
                         .seed = seed,
                         .cache = cache,
                         .cache_weights = cache_weights,
                         .progress = terminal_progress()};
  for (const auto [name, sizes] : shapes) {
    std::vector<Dimension>& shape = options.shapes[from_text(name)];
    for (const nb::handle size : sizes) {
      shape.push_back(nb::isinstance<nb::str>(size) ? Dimension(from_text(size)) : nb::cast<std::int64_t>(size));
    }
  }
  for (const auto entry : constants) {
    const std::string name = from_text(entry.first);
    options.constants[name] = for_input(name, [&] { return to_tensor(entry.second).copy(); });
  }
  for (const nb::handle name : outputs) options.outputs.push_back(from_text(name));
  for (const nb::handle pass : passes) options.passes.push_back(to_pass(pass[0], pass[1]));
  new (self) CompileOptions(std::move(options));
}

const ValueInfo* named(std::span<const ValueInfo> ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &ValueInfo::name);
  return found != ports.end() ? &*found : nullptr;
}

struct ConvertedFeeds {
  ConvertedFeeds(const nb::dict& values, std::span<const ValueInfo> inputs, std::span<const ValueInfo> weights = {}) {
    names.reserve(values.size());  // The feeds point into them.
    feeds.reserve(values.size());
    for (const auto entry : values) {
      const std::string& name = names.emplace_back(from_text(entry.first));
      const ValueInfo* wanted = named(inputs, name);
      if (wanted == nullptr) wanted = named(weights, name);
      feeds.push_back({name, for_input(name, [&] { return to_object(entry.second, wanted); })});
    }
  }

  std::vector<std::string> names;
  std::vector<Feed> feeds;
};

/// `state` and `out` may be null.
nb::dict run(const Engine& model, const nb::dict& values, State* state, const nb::dict* out = nullptr) {
  const Signature& signature = model.signature();
  ConvertedFeeds given(values, signature.inputs, signature.overridable);
  if (std::ranges::count(signature.outputs, Object::Kind::none, &ValueInfo::kind) > 0) {
    for (Feed& feed : given.feeds) feed.value = detached(feed.value);
  }
  std::optional<OutArrays> arrays;
  if (out != nullptr) arrays.emplace(*out, signature, state);
  const RandomStreams::Call call(model.random_streams);
  std::optional<State::Step> step;
  const std::vector<Object> results = without_gil([&] {
    if (state != nullptr) return step.emplace(state->begin_step(given.feeds)).outputs();
    return model.run(given.feeds, {.destinations = arrays ? arrays->for_call() : nullptr});
  });
  nb::dict outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (state != nullptr && state->carries_output(i)) continue;
    outputs[to_text(signature.outputs[i].name)] =
        arrays ? arrays->value_for(i, results[i]) : to_python(results[i], true);
  }
  // The last moment at which Ctrl-C can stop the call.
  if (!(arrays && arrays->are_written()) && PyErr_CheckSignals() != 0) throw nb::python_error();
  if (arrays) arrays->fill(results);
  if (step) step->commit();
  return outputs;
}

nb::object call(const Model& model, nb::handle function, const nb::tuple& values) {
  const std::string name = from_text(function);
  const Object arguments = detached(to_object(values));
  return to_python(without_gil([&] { return model.call(name, arguments.fields()); }), true);
}

nb::dict interpret(const ModelSource& source, const nb::dict& values, const CompileOptions& options) {
  const Signature signature = without_gil([&] { return signature_of(source, options); });
  const ConvertedFeeds given(values, signature.inputs, signature.overridable);
  nb::dict outputs;
  for (const auto& [name, value] : without_gil([&] { return interpret_model(source, given.feeds, options); })) {
    outputs[to_text(name)] = to_python(value, false);
  }
  return outputs;
}

nb::object shape_of(const ValueInfo& value) {
  if (!value.shape) return nb::none();
  nb::list shape;
  for (const Dimension& dimension : *value.shape) {
    if (const auto* name = std::get_if<std::string>(&dimension)) {
      shape.append(name->empty() ? nb::none() : to_text(*name));
    } else {
      shape.append(std::get<std::int64_t>(dimension));
    }
  }
  return nb::tuple(shape);
}

const char* name_of(Object::Kind kind) {
  switch (kind) {
    case Object::Kind::tensor: return "tensor";
    case Object::Kind::sequence: return "sequence";
    case Object::Kind::map: return "map";
    case Object::Kind::data: return "data";
    case Object::Kind::closure: return "closure";
    case Object::Kind::reference: return "reference";
    default: return "other";
  }
}

nb::list describe_values(const std::vector<ValueInfo>& values) {
  return list_of(values, [](const ValueInfo& value) {
    return nb::make_tuple(to_text(value.name), to_numpy(value.dtype), shape_of(value), name_of(value.kind),
                          value.optional);
  });
}

nb::dict metadata_of(const Model& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.signature().metadata) metadata[to_text(key)] = to_text(value);
  return metadata;
}

State* new_state(const Model& model, const nb::dict& names) {
  std::map<std::string, std::string> carried;
  for (const auto [input, output] : names) carried[from_text(input)] = from_text(output);
  return new State(model.engine(), carried);
}

bool structure_depends_on_inputs(const Model& model) {
  try {
    model.engine()->machine();
    return false;
  } catch (const Error&) {
    return true;
  }
}

void bind_state(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<State>(module, "State")
      .def("run", [](State& state, const nb::dict& values) { return run(state.model(), values, &state); })
      .def("run_into", [](State& state, const nb::dict& values,
                          const nb::dict& out) { return run(state.model(), values, &state, &out); })
      .def("names", [](const State& state) { return list_of(state.names(), to_text); })
      .def("get",
           [](const State& state, nb::handle name) {
             const std::string input = from_text(name);
             return to_array(without_gil([&] { return state.get(input); }), true);
           })
      .def(
          "copy", [](const State& state) { return new State(state); }, Unlocked())
      .def("reset", &State::reset, Unlocked())
      .def("truncate", &State::truncate, Unlocked());
}

void bind_object(nb::module_& module) {
  nb::class_<Object>(module, "Object", "A value of an algebraic data type, a closure or a reference, at run time.")
      .def_prop_ro("kind", [](const Object& value) { return name_of(value.kind()); })
      .def_prop_ro("tag", &Object::tag, "The position of the constructor in its type's definition.")
      .def_prop_ro("fields", [](const Object& value) { return nb::tuple(to_list(value, false)); });
}

nb::tuple contents_of(const ModelSource& source) {
  const auto to_bytes = [](std::span<const std::byte> bytes) { return nb::bytes(bytes.data(), bytes.size()); };
  const SourceContent content = without_gil([&] { return source.read(); });
  nb::dict external;
  for (const auto& [location, file] : content.external) external[to_text(location)] = to_bytes(file.bytes);
  return nb::make_tuple(to_bytes(content.bytes), external);
}

ModelSource source_in_memory(const nb::bytes& model, const nb::dict& files, const nb::bytes& place) {
  std::string content = from_text(model);
  const std::string path = from_text(place);
  std::map<std::string, std::string> external;
  for (const auto [location, bytes] : files) external[from_text(location)] = from_text(bytes);
  if (!external.empty() || !path.empty()) {
    external = without_gil([&] { return gather_external_data(content, std::move(external), path); });
  }
  return ModelSource::in_memory(std::move(content), std::move(external));
}

void bind_source(nb::module_& module) {
  nb::class_<ModelSource>(module, "Source")
      .def_static("file",
                  [](const nb::bytes& path) {
                    const std::string name = from_text(path);
                    return without_gil([&] { return ModelSource::open(name); });
                  })
      .def_static("memory", source_in_memory)
      .def_static("module", ModelSource::of_module)
      .def("kept", &ModelSource::kept, nb::call_guard<nb::gil_scoped_release>())
      .def("contents", contents_of);
}

std::shared_ptr<RewriteLog> log_rewrites(CompileOptions& options, std::optional<std::size_t> limit) {
  return options.rewrites = std::make_shared<RewriteLog>(limit);
}

void bind_rewrite_log(nb::module_& module) {
  nb::class_<RewriteLog>(module, "RewriteLog").def("firings", [](const RewriteLog& log) {
    return list_of(log.firings(),
                   [](const Firing& one) { return nb::make_tuple(to_text(one.rewrite), to_text(one.node)); });
  });
  module.def("rewrite_names", [] { return list_of(rewrite_names(), to_text); });
}

}  // namespace

NamedValues to_named_values(const nb::dict& values, std::span<const ValueInfo> ports) {
  const ConvertedFeeds given(values, ports);
  NamedValues named;
  for (const auto& [name, value] : given.feeds) named.emplace(name, value);
  return named;
}

void bind_model(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  bind_object(module);
  bind_state(module);
  bind_rewrite_log(module);
  bind_source(module);
  nb::class_<CompileOptions>(module, "Options")
      .def("__init__", init_options, "shapes"_a, "constants"_a, "outputs"_a, "target"_a, "precision"_a, "padding"_a,
           "opt_level"_a, "threads"_a, "seed"_a.none(), "cache"_a, "cache_weights"_a, "exact"_a, "newer_opsets"_a,
           "passes"_a)
      .def("log_rewrites", log_rewrites, "limit"_a.none())
      .def("plant_fault", [](CompileOptions& options, nb::handle rewrite) {
        options.passes.push_back(planted_fault(from_text(rewrite)));
      });
  nb::class_<Model>(module, "Model")
      .def("run", [](const Model& model, const nb::dict& values) { return run(*model.engine(), values, nullptr); })
      .def("run_into", [](const Model& model, const nb::dict& values,
                          const nb::dict& out) { return run(*model.engine(), values, nullptr, &out); })
      .def("state", new_state)
      .def("call", call)
      .def("inputs", [](const Model& model) { return describe_values(model.signature().inputs); })
      .def("outputs", [](const Model& model) { return describe_values(model.signature().outputs); })
      .def("overridable", [](const Model& model) { return describe_values(model.signature().overridable); })
      .def("warnings", [](const Model& model) { return list_of(model.signature().warnings, to_text); })
      .def("metadata", metadata_of)
      .def("as_text", [](const Model& model) { return to_text(without_gil([&] { return model.as_text(); })); })
      .def("save",
           [](const Model& model, const nb::bytes& path) {
             const std::string name = from_text(path);
             without_gil([&] { return model.save(name); });
           })
      .def("to_bytes",
           [](const Model& model) {
             const std::string content = without_gil([&] { return model.to_bytes(); });
             return nb::bytes(content.data(), content.size());
           })
      .def("structure_depends_on_inputs", structure_depends_on_inputs)
      .def("set_default_seed",
           [](const Model& model, std::int64_t seed) { model.engine()->random_streams.default_seed = seed; })
      .def("compiles", &Model::compiles, Unlocked())
      .def("trim", &Model::trim, Unlocked());

  module.def("compile", Model::compile, Unlocked());
  module.def("load_file", [](const nb::bytes& path, int threads, bool share) {
    const std::string name = from_text(path);
    return without_gil([&] { return Model::load(name, threads, share); });
  });
  module.def("load_bytes", [](const nb::bytes& content, int threads) {
    const std::span bytes(static_cast<const std::byte*>(content.data()), content.size());
    return without_gil([&] { return Model::load(bytes, threads); });
  });
  module.def("import_module", [](const ModelSource& source, const CompileOptions& options) {
    return to_node(without_gil([&] { return import_module(source, options); }));
  });
  module.def("interpret", interpret);
  module.def("fill_arrays", fill_arrays);
  module.def("are_alike", are_alike, "a"_a.none(), "b"_a.none());
  module.attr("version") = to_text(version());
}

}  // namespace isomorph
