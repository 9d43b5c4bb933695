package tensor

import "slices"

// windowOptions are the options as they were given. Nil stands for the op's default.
type windowOptions struct {
	stride, padding, dilation, outputPadding []int
	kernel                                   []int
	ceil, excludePadding                     bool
	same                                     bool
	groups                                   int
	given                                    []string // the names of the options
}

// WindowOption changes how a window, such as the kernel of a convolution, slides over its input.
// One that takes sizes takes either one for all the spatial dimensions, or one for each.
type WindowOption func(*windowOptions)

func windowOption(name string, set func(o *windowOptions)) WindowOption {
	return func(o *windowOptions) {
		o.given = append(o.given, name)
		set(o)
	}
}

// ownSizes returns a copy of sizes that is not nil, even if it is empty.
func ownSizes(sizes []int) []int { return append([]int{}, sizes...) }

// Stride sets how far the window moves at each step.
func Stride(sizes ...int) WindowOption {
	sizes = ownSizes(sizes)
	return windowOption("Stride", func(o *windowOptions) { o.stride = sizes })
}

// Padding sets how far the window may reach beyond each edge of the input. A convolution reads zeros there.
func Padding(sizes ...int) WindowOption {
	sizes = ownSizes(sizes)
	return windowOption("Padding", func(o *windowOptions) { o.padding, o.same = sizes, false })
}

// SamePadding pads a convolution of stride 1 so that its result is as large as its input.
// Where that takes an odd number of zeros, the extra one comes last.
func SamePadding() WindowOption {
	return windowOption("SamePadding", func(o *windowOptions) { o.padding, o.same = nil, true })
}

// Dilation sets the distance between the elements that the window reads.
func Dilation(sizes ...int) WindowOption {
	sizes = ownSizes(sizes)
	return windowOption("Dilation", func(o *windowOptions) { o.dilation = sizes })
}

// Groups splits the channels of a convolution's input and result into n groups, each of which is convolved by itself.
// With as many groups as the input has channels, the convolution is depthwise.
func Groups(n int) WindowOption {
	return windowOption("Groups", func(o *windowOptions) { o.groups = n })
}

// OutputPadding adds to the end of each spatial dimension of a transposed convolution's result.
// It chooses among the sizes that a strided convolution would map to the same one.
func OutputPadding(sizes ...int) WindowOption {
	sizes = ownSizes(sizes)
	return windowOption("OutputPadding", func(o *windowOptions) { o.outputPadding = sizes })
}

// windowOptions applies opts, and refuses any but those that are named.
func (s *Scope) windowOptions(opts []WindowOption, allowed ...string) windowOptions {
	o := windowOptions{groups: 1}
	applyOptions(s.opName(), &o, opts)
	for _, name := range o.given {
		if !slices.Contains(allowed, name) {
			s.fail(ErrArgument, "it does not take the option %s", name)
		}
	}
	return o
}

// maxWindowSetting bounds a stride, a padding or a dilation, so that no position overflows.
const maxWindowSetting = 1 << 24

// perDimension returns a setting for the height and the width, of which an op in one dimension has only
// the second. The height, and both if no sizes were given, then have the least value that is allowed.
func (s *Scope) perDimension(name string, sizes []int, dims, least int) [2]int {
	both := [2]int{least, least}
	copy(both[2-dims:], s.forEachDimension(name, sizes, dims, least))
	return both
}

// forEachDimension returns a setting for each of so many dimensions. If no sizes were given, it is the least that is allowed.
func (s *Scope) forEachDimension(name string, sizes []int, dims, least int) []int {
	if sizes == nil {
		sizes = []int{least}
	}
	if len(sizes) != 1 && len(sizes) != dims {
		s.fail(ErrArgument, "%s needs one size, or one for each of the %d spatial dimensions, not %v", name, dims, sizes)
	}
	if slices.Min(sizes) < least || slices.Max(sizes) > maxWindowSetting {
		s.fail(ErrArgument, "each size of %s must be from %d to %d, not %v", name, least, maxWindowSetting, sizes)
	}
	return slices.Repeat(sizes, dims/len(sizes))
}
