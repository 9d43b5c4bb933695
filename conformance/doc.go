// Package conformance runs a corpus of programs, single ops and optimizer steps against Slate's
// public API. It has nothing to import: it is all tests.
//
//	SLATE_CONFORMANCE=DIR go test ./conformance
//
// That runs whichever of programs.jsonl, ops.jsonl and optim.jsonl are in DIR, whose README.md
// describes them, and fails if there is no case. A relative DIR starts at the root of the module.
// The default is ../shared/conformance. To run one case, add -run TestCorpus/programs/NAME.
//
// Each case runs on every device, in float64 and float32, in three ways:
//   - by default;
//   - under Strict, where a backward may give a ModifiedError unless the case is marked strict_must_pass;
//   - releasing each tensor after its last use, so that backwards overwrite the buffers.
//
// Everything in the case's want is checked. A refusal must also change nothing, a backward must
// leave its seed alone, and no memory may be in use when the case has ended.
package conformance
