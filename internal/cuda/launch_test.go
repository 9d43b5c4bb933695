package cuda

import (
	"testing"

	"github.com/slate/slate/internal/ir/irtest"
)

func TestRandomKernelsAgreeWithTheInterpreter(t *testing.T) {
	d, err := Open(0)
	if err != nil {
		t.Skip(err)
	}
	irtest.Run(t, d, 40)
}
