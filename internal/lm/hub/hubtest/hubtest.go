// Package hubtest gives tests real pretrained models.
package hubtest

import (
	"os"
	"testing"

	"github.com/slate/slate/internal/lm/hub"
)

// The models that tests use.
const (
	DistilGPT2 = "distilbert/distilgpt2"
	SmolLM2    = "HuggingFaceTB/SmolLM2-135M-Instruct"
)

// Model returns the folder of a model on the hub, downloading it to the user's cache if need
// be. That takes hundreds of megabytes, so the test skips unless CI=true or SLATE_TEST_MODELS=1.
func Model(t testing.TB, name string) string {
	t.Helper()
	if os.Getenv("CI") != "true" && os.Getenv("SLATE_TEST_MODELS") != "1" {
		t.Skipf("set SLATE_TEST_MODELS=1 to download %s", name)
	}
	dir, err := hub.FromEnv().Resolve(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
