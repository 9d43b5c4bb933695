package ir

import (
	"fmt"
	"strconv"
	"strings"
)

// String lists the program, one instruction to a line. A uniform value is called u and
// a value with lanes v, followed by its number. Types appear once it is specialised.
func (p *Program) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "kernel %q\n", p.Name)
	for _, t := range p.Tensors {
		fmt.Fprintf(&text, "  tensor %q ", t.Name)
		if t.DType.Valid() {
			text.WriteString(t.DType.String())
		}
		fmt.Fprintf(&text, "[%s] %s\n", list(t.Dims, p.dimName), t.use())
	}
	if len(p.Grid) > 0 {
		fmt.Fprintf(&text, "  grid [%s]\n", list(p.Grid, p.dimName))
	}
	p.print(&text, p.Body, "  ")
	return text.String()
}

func (t *Tensor) use() string {
	var uses []string
	for i, used := range []bool{t.Loaded, t.Stored, t.Added} {
		if used {
			uses = append(uses, []string{"loaded", "stored", "added"}[i])
		}
	}
	if uses == nil {
		return "unused"
	}
	return strings.Join(uses, ", ")
}

func (p *Program) print(text *strings.Builder, body []Value, indent string) {
	for _, v := range body {
		in := p.At(v)
		text.WriteString(indent)
		switch {
		case in.Op.IsLoop():
			fmt.Fprintf(text, "%s %s over %s", in.Op, p.valueName(v), p.dimName(in.Ref))
			if len(in.Args) > 0 {
				fmt.Fprintf(text, " from %s to %s", p.valueName(in.Args[0]), p.valueName(in.Args[1]))
			}
			text.WriteString(" {\n")
			p.print(text, in.Body, indent+"  ")
			text.WriteString(indent + "}\n")
			continue
		case in.Op.IsWrite() || in.Op == OpSet:
		case in.Type == Untyped:
			fmt.Fprintf(text, "%s = ", p.valueName(v))
		default:
			fmt.Fprintf(text, "%s %s = ", p.valueName(v), in.Type)
		}
		fmt.Fprintf(text, "%s %s", in.Op, p.operandText(in))
		if p.Tiled && len(in.Shape) > 0 {
			fmt.Fprintf(text, " : [%s]", list(in.Shape, p.valueName))
		}
		text.WriteString("\n")
	}
}

func (p *Program) operandText(in *Instr) string {
	args := list(in.Args, p.valueName)
	switch {
	case in.Op == OpConst && (in.Type == Int || in.Type == Bool):
		return strconv.FormatInt(in.Number.Int, 10)
	case in.Op == OpConst:
		return strconv.FormatFloat(in.Number.Float, 'g', -1, 64)
	case in.Op == OpScalar:
		return strconv.Quote(p.Scalars[in.Ref].Name)
	case in.Op == OpSize || in.Op == OpGrid || in.Op.HasLanes():
		return p.dimName(in.Ref)
	case in.Op == OpCast && in.DType.Valid():
		return fmt.Sprintf("%s to %s", args, in.DType)
	case in.Op == OpCast && in.Ref < 0:
		return args + " to float"
	case in.Op == OpCast:
		return fmt.Sprintf("%s like %q", args, p.Tensors[in.Ref].Name)
	}
	text := args
	if in.Op >= OpSumAlong {
		text += " along " + p.valueName(in.Along)
	}
	if in.Op.IsAccess() {
		text = fmt.Sprintf("%q[%s]", p.Tensors[in.Ref].Name, list(in.Index, p.valueName))
	}
	if in.Op.IsWrite() {
		text += ", " + args
	}
	if in.Mask != None {
		text += " if " + p.valueName(in.Mask)
	}
	return text
}

func (p *Program) dimName(dim int) string { return strconv.Quote(p.Dims[dim]) }

func (p *Program) shapeName(s Shape) string {
	return "[" + list(s, func(r Value) string { return p.dimName(p.At(r).Ref) }) + "]"
}

func (p *Program) valueName(v Value) string {
	if p.At(v).Lanes() {
		return fmt.Sprintf("v%d", v)
	}
	return fmt.Sprintf("u%d", v)
}

func list[T any](items []T, name func(T) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return strings.Join(names, ", ")
}
