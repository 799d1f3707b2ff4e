#pragma once

#include <functional>

#include "ir/nodes.h"

// The passes, which take and give a module in normal form. Each has a file of its own, and text tests in tests/passes.

namespace isomorph {

/// Replaces each call of a composite by its body, until only primitives remain.
Term inline_composites(const Term& module);
/// Likewise, but for the calls that a generator takes whole.
Term inline_composites_except(const Term& module, const std::function<bool(const Call&)>& has_generator);

/// Computes the calls on constants, and takes the branches that constants decide.
Term fold_constants(const Term& module);

/// No kernel can hold a string. So each formula that moves, selects or compares strings is made to work on their
/// positions in a table instead.
Term number_strings(const Term& module);

/// Computes in f32, which the tuned kernels take, what the module computes in f16 or bf16. A value stays in f32 for all
/// its readers, or is rounded for all of them. It is rounded if it leaves its block, is cast on request, meets a
/// threshold, or joins data that is only moved, such as a cache.
Term widen_halves(const Term& module);
/// Every value is rounded.
Term widen_halves_exactly(const Term& module);
/// Makes each cast one that the program asks for (see `explicit_cast`).
Term make_casts_explicit(const Term& module);

/// Replaces softmax(steps(queries * keys)) * values, as exporters spell it out, by the primitive Attention.
Term raise_attention(const Term& module);

/// Narrows the keys that each row of an Attention reads to those that its masks leave, however they were spelled. A run
/// whose scores could outweigh a mask, or are not finite, reads them all.
Term skip_hidden_keys(const Term& module);

/// Merges equal constants, and bindings that compute the same value without an effect.
Term merge_common_subexpressions(const Term& module);

/// Keeps quantised tensors as codes. Views and maxima are taken of the codes, contractions of dequantised operands
/// become integer ones or read their weights packed, and the scales between two quantised tensors become one.
Term keep_quantized(const Term& module);
/// The part of that which changes no bit: small constant weights are dequantised now.
Term expand_quantized_weights(const Term& module);

/// Joins data movements, and uses the linearity of contractions to absorb scales and shifts and to move them past
/// pooling and upsampling. Only the rounding of contractions changes.
Term simplify_graph(const Term& module);
/// The part of that which changes no bit: it joins data movements.
Term simplify_moves(const Term& module);

/// Computes only the rows that some result can see: those that a slice or a gather reads, or a mask keeps, and the keys
/// that these attend to. Only a mask as deep as the lowest float hides a key that is not computed.
Term skip_unread_rows(const Term& module);
/// Makes zero the results of `main` at the positions that its attention hides from every row.
Term zero_padding(const Term& module);
/// Does both, and lets any mask hide a key.
Term skip_padding(const Term& module);

/// Where a product's columns are gathered by the distance between row and key, as in relative attention, gathers the
/// columns of its weights instead.
Term multiply_by_distance(const Term& module);

/// Makes one product of those that multiply one input by constant weights, such as attention's three projections.
/// A product that feeds an elementwise call stays apart, since that fuses into it.
Term merge_projections(const Term& module);

/// Drops the taps of convolutions that meet only padding, and leaves taps along two axes at most, as the generators
/// want.
Term flatten_convolutions(const Term& module);

/// Keeps a tensor in its shape where a normalisation reshapes it into groups of channels, so that any layout suits.
Term ungroup_channels(const Term& module);

/// Reduces a convolution's large image row by row, and then the rows, so that many threads have work.
Term divide_reductions(const Term& module);

/// Rounds to bf16 the factors of each f32 convolution and matrix product that `gains` by it, which only the
/// generators know.
Term multiply_in_bf16(const Term& module, const std::function<bool(const Call&)>& gains);

/// Where `main` returns one of its parameters with rows added, adds them to spare room behind it (see Append).
/// A state's tensor has that room; any other is copied once, as it would have been.
Term append_in_place(const Term& module);

/// Repeats the relabelling of a parameter's sizes in each nested block that uses it. There it is a view; outside, it
/// would be a copy of the whole tensor.
Term sink_relabels(const Term& module);

/// Drops each binding that has no effect, checks nothing that can fail, and whose variable and symbols are unused.
Term remove_dead_code(const Term& module);

/// Drops the functions that `main` cannot reach. A module without `main` stays as it is.
Term remove_unused_functions(const Term& module);

}  // namespace isomorph
