#include "isomorph/compiler.h"

#include "driver/model.h"
#include "handles.h"

using namespace isomorph;
using namespace isomorph::api;

struct isomorph_options : CompileOptions {};

namespace {

isomorph_model* compile(const ModelSource& source, const isomorph_options* options) {
  return new isomorph_model(Model::compile(source, options != nullptr ? *options : isomorph_options()).engine());
}

}  // namespace

isomorph_status isomorph_options_new(isomorph_options** options) {
  return give(options, [] { return new isomorph_options; });
}

void isomorph_options_free(isomorph_options* options) { delete options; }

isomorph_status isomorph_options_set_shape(isomorph_options* options, const char* input, size_t rank,
                                           const int64_t* shape, const char* const* size_names) {
  return attempt([&] {
    std::vector<Dimension> dimensions;
    for (const std::int64_t size : array_of(shape, rank, "shape")) {
      const char* name = size_names != nullptr ? size_names[dimensions.size()] : nullptr;
      dimensions.push_back(size >= 0 ? Dimension(size) : Dimension(name != nullptr ? name : ""));
    }
    needed(options, "options")->shapes[needed(input, "input")] = std::move(dimensions);
  });
}

isomorph_status isomorph_options_set_constant(isomorph_options* options, const char* input,
                                              const isomorph_value* tensor) {
  return attempt([&] { needed(options, "options")->constants[needed(input, "input")] = tensor_in(tensor).copy(); });
}

isomorph_status isomorph_options_add_output(isomorph_options* options, const char* name) {
  return attempt([&] { needed(options, "options")->outputs.emplace_back(needed(name, "name")); });
}

isomorph_status isomorph_options_set_target(isomorph_options* options, const char* targets) {
  return attempt([&] { needed(options, "options")->target = needed(targets, "targets"); });
}

isomorph_status isomorph_options_set_precision(isomorph_options* options, const char* precision) {
  return attempt([&] { needed(options, "options")->precision = needed(precision, "precision"); });
}

isomorph_status isomorph_options_set_padding(isomorph_options* options, const char* padding) {
  return attempt([&] { needed(options, "options")->padding = needed(padding, "padding"); });
}

void isomorph_options_set_opt_level(isomorph_options* options, int level) { options->opt_level = level; }

void isomorph_options_set_exact(isomorph_options* options, int exact) { options->exact = exact != 0; }

void isomorph_options_set_newer_opsets(isomorph_options* options, int allowed) { options->newer_opsets = allowed != 0; }

void isomorph_options_set_threads(isomorph_options* options, int threads) { options->threads = threads; }

void isomorph_options_set_seed(isomorph_options* options, int64_t seed) { options->seed = seed; }

void isomorph_options_set_cache(isomorph_options* options, int used) { options->cache = used != 0; }

void isomorph_options_set_cache_weights(isomorph_options* options, int allowed) {
  options->cache_weights = allowed != 0;
}

isomorph_status isomorph_compile(const char* path, const isomorph_options* options, isomorph_model** model) {
  return give(model, [&] { return compile(ModelSource::open(needed(path, "path")), options); });
}

isomorph_status isomorph_compile_bytes(const void* bytes, size_t size, const isomorph_options* options,
                                       isomorph_model** model) {
  return give(model, [&] {
    const auto content = array_of(static_cast<const char*>(bytes), size, "bytes");
    return compile(ModelSource::in_memory({content.begin(), content.end()}), options);
  });
}

isomorph_status isomorph_model_save(const isomorph_model* model, const char* path) {
  return attempt([&] { Model(needed(model, "model")->engine).save(needed(path, "path")); });
}
