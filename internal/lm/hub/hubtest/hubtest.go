// Package hubtest gives tests real pretrained models.
package hubtest

import (
	"testing"

	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/testenv"
)

// The models that tests use.
const (
	DistilGPT2 = "distilbert/distilgpt2"
	SmolLM2    = "HuggingFaceTB/SmolLM2-135M-Instruct"
	MiniLM     = "sentence-transformers/all-MiniLM-L6-v2"
)

// Model returns the folder of a model on the hub, downloading it to the user's cache if need
// be. That takes hundreds of megabytes, so the test is a long one.
func Model(t testing.TB, name string) string {
	t.Helper()
	testenv.Long(t)
	dir, err := hub.FromEnv().Resolve(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
