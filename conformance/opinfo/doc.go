// Package opinfo replays the samples of PyTorch's OpInfo database against Slate's public API. It has nothing to import: it is all tests.
//
//	SLATE_PYTHON=$(.ci/python) go test ./conformance/opinfo
//
// The installed PyTorch draws the samples when the test runs, and computes their results and gradients. Each entry of the
// tables here says how its call is written with Slate, and must use every argument of every sample. A sample for which Slate has
// no equal is left out only with a reason that docs/pytorch.md gives. That page's list of what is missing is checked too.
//
// To run one entry, add -run TestSamples/NAME. Where PyTorch has very many samples a seeded few are taken, and fewer still
// on a GPU, unless -all is given.
package opinfo
