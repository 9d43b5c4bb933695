// Package dtype names the types of a tensor's elements.
//
// A type is a run-time value, not a type parameter, so one model and one kernel
// serve every precision. [BFloat16] and [Float16] are storage formats: their
// arithmetic is done in float32 and rounded once, when the result is stored.
package dtype
