#include "frontends/onnx/operators/ml_scores.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/classical.h"
#include "ops/primitives/search.h"
#include "ops/primitives/strings.h"

namespace isomorph {
namespace {

/// The value for each element's key, or `fallback`.
Value translate(const Value& x, const Value& keys, const Value& values, const Value& fallback) {
  const Value table = concat({require_shape(values, keys.shape(), "the list of values"), reshape(fallback, {1})}, 0);
  return take(table, look_up(keys, x), 0);
}

/// Zero, or the empty string.
Value blank(DType dtype) { return Value(Tensor::zeros(dtype, {})); }

/// The attribute that gives the result for an unknown key. Those for other types are allowed.
Value read_default(const OnnxNode& node, DType dtype) {
  const Value text = constant_vector(std::vector{node.text("default_string", "_Unused")});
  const Value integer = dimension(DType::i64, node.integer("default_int64", -1));
  const Value real = scalar(DType::f32, node.real("default_float", -0.0));
  if (node.has("default_tensor")) return Value(node.tensor("default_tensor"));
  return dtype == DType::string ? text : cast(dtype, is_float(dtype) ? real : integer);
}

/// From strings to numbers or back, as the input's type decides.
Value translate_either_way(const OnnxNode& node, const Value& strings, const Value& numbers) {
  const Value x = node.input(0);
  if (x.dtype() == DType::string) return translate(x, strings, numbers, read_default(node, DType::i64));
  return translate(x, numbers, strings, read_default(node, DType::string));
}

Value read_list(const OnnxNode& node, const std::string& prefix) {
  if (node.has(prefix + "_tensor")) return Value(node.tensor(prefix + "_tensor"));
  if (node.has(prefix + "_floats")) return constant_vector(node.reals(prefix + "_floats"));
  return read_labels(node, prefix + "_strings", prefix + "_int64s");
}

void expect_known_categories(const Value& places, const Expr& categories) {
  const Expr count = product(places.shape());
  const Value is_known = less(reshape(places, {count}), dimension(DType::i64, categories));
  const Value none = dimension(DType::i64, count);
  const Value unknown = select(is_known, none, iota(DType::i64, count));
  const Expr first = read_integer(min(reduce(Combiner::min, unknown, {0}), none));
  require_that(first == count, "element {} of the input is in none of the {} categories", {first, categories});
}

Value encode_one_hot(const OnnxNode& node) {
  const Value categories = read_list(node, "cats");
  const Value x = node.input(0);
  const Value columns = iota(DType::i64, categories.shape()[0]);
  Value places = look_up(categories, x.dtype() == DType::string ? x : cast(DType::i64, x));
  // A cast would make NaN the category 0.
  if (is_float(x.dtype())) {
    const Value is_number = equal(x, x);
    places = select(is_number, places, dimension(DType::i64, categories.shape()[0]));
  }
  if (!node.flag("zeros", true)) expect_known_categories(places, categories.shape()[0]);
  return cast(DType::f32, equal(unsqueeze(places, {-1}), columns));
}

/// The `list` of an attribute, in `x`'s type, which has one entry for all of its features or one for each.
Value for_features(const Value& x, const Value& list, std::string_view name) {
  const Value entries = cast(x.dtype(), list);
  if (list.shape()[0].is(1)) return reshape(entries, {});
  expect_rank(x.tensor_type(), 1);
  return require_shape(entries, {x.shape().back()}, name);
}

Value impute(const OnnxNode& node) {
  const Value x = node.input(0);
  const double real = node.real("replaced_value_float", 0);
  const Value integer = dimension(DType::i64, node.integer("replaced_value_int64", 0));
  const Value reals = constant_vector(node.reals("imputed_value_floats"));
  const Value integers = constant_vector(node.integers("imputed_value_int64s"));
  if (!is_float(x.dtype())) {
    const Value is_missing = equal(x, cast(x.dtype(), integer));
    return select(is_missing, for_features(x, integers, "imputed_value_int64s"), x);
  }
  const Value is_missing = std::isnan(real) ? ~equal(x, x) : equal(x, real);
  return select(is_missing, for_features(x, reals, "imputed_value_floats"), x);
}

Value normalize(const OnnxNode& node) {
  const Value x = cast(DType::f32, node.input(0));
  expect_rank(x.tensor_type(), 1, 2);
  const Axes last{x.rank() - 1};
  const std::size_t kind = node.choice("norm", {"MAX", "L1", "L2"});
  Value norm = kind == 0 ? reduce(Combiner::max, x, last) : reduce(Combiner::sum, kind == 1 ? abs(x) : x * x, last);
  if (kind == 2) norm = sqrt(norm);
  return select(equal(norm, 0), x, x / norm);
}

Value rescale(const OnnxNode& node) {
  const Value x = cast(node.input(0).dtype() == DType::f64 ? DType::f64 : DType::f32, node.input(0));
  const Value centred = x - for_features(x, constant_vector(node.reals("offset", {0})), "offset");
  return cast(DType::f32, centred * for_features(x, constant_vector(node.reals("scale", {1})), "scale"));
}

Value join_features(const OnnxNode& node) {
  const std::vector<std::int64_t> widths = node.integers("inputdimensions");
  if (widths.size() != node.input_count()) invalid("inputdimensions needs one width for each input");
  std::vector<Value> pieces;
  for (const Value& input : node.inputs()) {
    const Value rows = cast(DType::f32, as_rows(input));
    pieces.push_back(with_extent(rows, 1, widths[pieces.size()]));
  }
  return concat(pieces, 1);
}

Value cast_map(const OnnxNode& node) {
  constexpr std::array dtypes{DType::f32, DType::string, DType::i64};
  const DType dtype = dtypes.at(node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}));
  auto [keys, values] = unzip_map(node.input(0));
  if (values.dtype() == DType::string && dtype != DType::string) values = parse_numbers(values, dtype);
  if (values.dtype() != dtype) values = dtype == DType::string ? format_numbers(values) : cast(dtype, values);
  const std::int64_t width = node.integer("max_map", 1);
  if (node.choice("map_form", {"DENSE", "SPARSE"}) == 0) {
    return as_rows(take(values, top_positions(keys, 0, keys.shape()[0], false), 0));
  }
  const Value filler = dtype == DType::string ? format_numbers(blank(DType::i64)) : blank(dtype);
  return as_rows(translate(iota(DType::i64, width), keys, values, filler));
}

void import_features(OnnxTable& onnx) {
  onnx.add("ArrayFeatureExtractor", Since{1}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    expect_rank(x.tensor_type(), 1);
    const Value columns = reshape(node.input(1), {product(node.input(1).shape())});
    return take(x.rank() == 1 ? as_rows(x) : x, checked_below(columns, x.shape().back()), -1);
  });
  onnx.add("Binarizer", Since{1}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    return cast(x.dtype(), less(node.real("threshold", 0), is_float(x.dtype()) ? x : cast(DType::f64, x)));
  });
  onnx.add("Imputer", Since{1}, impute);
  onnx.add("Normalizer", Since{1}, normalize);
  onnx.add("Scaler", Since{1}, rescale);
  onnx.add("FeatureVectorizer", Since{1}, join_features);

  onnx.add("OneHotEncoder", Since{1}, encode_one_hot);
  onnx.add("CategoryMapper", Since{1}, [](const OnnxNode& node) {
    return translate_either_way(node, constant_vector(node.texts("cats_strings")),
                                constant_vector(node.integers("cats_int64s")));
  });
  onnx.add("LabelEncoder", Since{1}, [](const OnnxNode& node) {
    const Value classes = constant_vector(node.texts("classes_strings"));
    return translate_either_way(node, classes, iota(DType::i64, classes.shape()[0]));
  });
  onnx.add("LabelEncoder", Since{2}, [](const OnnxNode& node) {
    const Value values = read_list(node, "values");
    return translate(node.input(0), read_list(node, "keys"), values, read_default(node, values.dtype()));
  });

  onnx.add("CastMap", Since{1}, cast_map);
  onnx.add("DictVectorizer", Since{1}, [](const OnnxNode& node) {
    const auto [keys, values] = unzip_map(node.input(0));
    return as_rows(
        translate(read_labels(node, "string_vocabulary", "int64_vocabulary"), keys, values, blank(values.dtype())));
  });
  onnx.add("ZipMap", Since{1}, [](const OnnxNode& node) {
    const Value keys = read_labels(node, "classlabels_strings", "classlabels_int64s");
    const Value rows = as_rows(node.input(0));
    return zip_maps(keys, require_shape(rows, {rows.shape()[0], keys.shape()[0]}, "the tensor of scores"));
  });
}

const bool registered = register_onnx(import_features, ml_domain);

}  // namespace
}  // namespace isomorph
