package codegen

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// text is source being written, a line at a time.
type text struct {
	strings.Builder
	depth int
}

func (t *text) line(format string, args ...any) {
	t.WriteString(strings.Repeat("  ", t.depth))
	fmt.Fprintf(t, format, args...)
	t.WriteByte('\n')
}

// open starts a braced block, which close ends.
func (t *text) open(format string, args ...any) {
	t.line("%s", strings.TrimLeft(fmt.Sprintf(format, args...)+" {", " "))
	t.depth++
}

func (t *text) close() {
	t.depth--
	t.line("}")
}

// label returns an identifier that starts with prefix and recalls a user's name. Only ASCII letters
// and digits survive, and it is the prefix that makes the identifier distinct from all others.
func label(prefix, name string) string {
	const longest = 40
	words := strings.FieldsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
	})
	joined := strings.Join(words, "_")
	return prefix + "_" + joined[:min(len(joined), longest)]
}

var (
	valueTypes   = [...]string{ir.Bool: "bool", ir.Int: "i64", ir.F32: "float", ir.F64: "double"}
	elementTypes = [...]string{
		dtype.Float64: "double", dtype.Float32: "float", dtype.BFloat16: "bf16", dtype.Float16: "f16",
		dtype.Int64: "i64", dtype.Int32: "int", dtype.Uint8: "u8", dtype.Bool: "flag",
	}
)

// literal returns an expression that has exactly the value n, and the type t.
func literal(t ir.Type, n ir.Number) string {
	switch {
	case t == ir.Bool:
		return strconv.FormatBool(n.Int != 0)
	case t == ir.Int && n.Int == math.MinInt64:
		return "i64(1ull << 63)"
	case t == ir.Int:
		return bracketNegative(fmt.Sprintf("%dll", n.Int))
	case t == ir.F32:
		x := float32(n.Float)
		if !isPlain(float64(x), 0x1p-126) {
			return fmt.Sprintf("__uint_as_float(%#x)", math.Float32bits(x))
		}
		return bracketNegative(decimal(float64(x), 32) + "f")
	case !isPlain(n.Float, 0x1p-1022):
		return fmt.Sprintf("__longlong_as_double(%#xull)", math.Float64bits(n.Float))
	}
	return bracketNegative(decimal(n.Float, 64))
}

// isPlain reports whether x is zero or a normal number, which a compiler reads without complaint.
func isPlain(x, leastNormal float64) bool {
	return x == 0 || math.Abs(x) >= leastNormal && !math.IsInf(x, 0)
}

func decimal(x float64, bitSize int) string {
	s := strconv.FormatFloat(x, 'g', -1, bitSize)
	if !strings.ContainsAny(s, ".e") {
		s += ".0"
	}
	return s
}

func bracketNegative(s string) string {
	if s[0] == '-' {
		return "(" + s + ")"
	}
	return s
}

// all returns the conjunction of those conditions that are not empty.
func all(conditions ...string) string {
	var kept []string
	for _, c := range conditions {
		if c != "" {
			kept = append(kept, c)
		}
	}
	return strings.Join(kept, " && ")
}

// choose returns an expression for x on a condition, if there is one, and otherwise y.
func choose(condition, x, y string) string {
	if condition == "" {
		return x
	}
	return condition + " ? " + x + " : " + y
}

// when returns a statement that runs only on a condition, if there is one.
func when(condition, statement string) string {
	if condition == "" {
		return statement
	}
	return "if (" + condition + ") " + statement
}
