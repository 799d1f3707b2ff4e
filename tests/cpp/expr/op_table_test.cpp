#include "expr/op_table.h"

#include <gtest/gtest.h>

namespace isomorph {
namespace {

TEST(OpTable, FindsEachOperationByItsName) {
  for (const OpProperties& row : op_table()) EXPECT_EQ(op_named(name_of(row.op)), row.op) << row.name;
  EXPECT_FALSE(op_named("softmax").has_value());
}

TEST(OpTable, AgreesWithWhatApplyBuilds) {
  for (const OpProperties& row : op_table()) {
    if (!is_elementwise(row.op) || row.op == Op::select) continue;
    const DType dtype = accepts(row.op, DType::f32) ? DType::f32 : DType::i32;
    ASSERT_TRUE(accepts(row.op, dtype)) << row.name;
    const Expr result = isomorph::apply(row.op, std::vector(row.arity, variable("x", dtype)));
    EXPECT_EQ(result.dtype(), is_comparison(row.op) ? DType::boolean : dtype) << row.name;
  }
}

}  // namespace
}  // namespace isomorph
