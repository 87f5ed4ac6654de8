//! Each lowering, run by a naive column-major evaluator, against its row-major definition.
