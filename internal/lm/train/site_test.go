package train

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestTheReportNamesLinesOfTheModel(t *testing.T) {
	o := explained(t, tensor.CPU(), 1)
	tensortest.Must(t, Run(t.Context(), o, console.New(io.Discard)))
	report, err := os.ReadFile(o.Explain)
	tensortest.Must(t, err)
	if !strings.Contains(string(report), "internal/lm/arch/") || strings.Contains(string(report), "nn/linear.go") {
		t.Error("the report should name lines of the model, and none of the layers that it calls")
	}
}
