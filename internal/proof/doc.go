// Package proof holds only tests: those of the promise that an in-place write never makes a
// gradient wrong. Some are the faults that users of other frameworks have reported.
//
// The others draw programs at random, and run each beside a model that never writes in place. Then they
// break the library on purpose, one rule at a time, and check that the programs notice.
// The draws are seeded; for others, run
//
//	go test ./internal/proof -rapid.seed=N -rapid.checks=100000
package proof
