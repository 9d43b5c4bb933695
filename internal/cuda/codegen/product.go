package codegen

import (
	"slices"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// The shape of the kernel in product.cuh. A tile of the result has two halves of so many columns.
const (
	productRows, productHalf, productStep = 128, 128, 64
	productStages                         = 3
	productShared                         = 2*(productStages*(productRows+2*productHalf)*productStep+productRows*2*productHalf) + 8*(2*productStages+2)
	// A factor of up to cachedBytes stays in the cache while the other and the results stream past.
	cachedBytes = 8 << 20
	// fetchedBytes is what a thread may load ahead.
	fetchedBytes = 64
)

// GenerateProduct writes the kernel of a product whose epilogue is p. It is for compute capability 9.0.
func GenerateProduct(p *ir.Program, epilogue Epilogue) *Kernel {
	v := Variant{mapping: flat, threads: epilogue.threads(), group: 1, tensors: epilogue.tensors}
	if epilogue.folds {
		v.mapping, v.group = byGroup, productHalf/maxVector
	}
	v.dims[infoOf(p).tiled[0]] = tiling{vector: maxVector, unroll: uint8(epilogue.vectors), single: true}
	plan := &plan{p: p, Variant: v, kept: make([]bool, len(p.Instrs)), barriers: make([]bool, len(p.Instrs)), part: epilogue.part}
	newEmitter(plan).product(&epilogue) // see Generate
	e := newEmitter(plan)
	e.product(&epilogue)
	return &Kernel{
		Entry: e.entry(), Source: e.file(), Threads: epilogue.threads(), Shared: productShared, ArchSuffix: "a",
		variant: v, splitDim: plan.splitDim(), params: e.params,
	}
}

func (e *emitter) product(epilogue *Epilogue) {
	e.needs["tile"], e.needs["product"], e.definitions = true, true, epilogue.definitions(e.p)
	dim := infoOf(e.p).tiled[0]
	e.line("struct Arguments {\n  Product product;\n  Params params;\n};\n")
	e.open(`extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(THREADS, 1) %s(const __grid_constant__ Arguments arguments)`, e.entry())
	e.line("const Params& p = arguments.params;")
	e.line("using %s = Tile<%d, VECTORS, false>;", e.tileType(dim), maxVector)
	fetched := e.chooseFetched(epilogue)
	e.open("struct Fetched")
	for _, v := range fetched {
		e.line("Loaded<%s, %s> %s;", elementTypes[e.p.Tensors[e.p.At(v).Ref].DType], e.tileType(dim), variable(v))
	}
	e.closeDeclaration()

	e.openShare("fetch", "")
	e.open("return Fetched")
	for _, v := range fetched {
		e.line("load(%s, %s),", e.address(e.p.At(v), ""), e.tile(dim))
		e.names[v] = "fetched." + variable(v) + "[e]"
	}
	e.closeDeclaration()
	e.closeDeclaration()

	e.openShare("epilogue", "const Fetched& fetched")
	e.block(e.p.Body)
	e.closeDeclaration()
	e.line("multiply(arguments.product, fetch, epilogue);")
	e.close()
}

// chooseFetched returns the loads that a thread makes a share ahead: as many as it has registers for.
func (e *emitter) chooseFetched(epilogue *Epilogue) (loads []ir.Value) {
	room := fetchedBytes
	for i := range e.p.Instrs {
		if v, in := ir.Value(i), &e.p.Instrs[i]; e.movable(v, 0) && e.part[in.Ref] == 0 && e.reach(in) == packed {
			if room -= epilogue.vectors * maxVector * e.p.Tensors[in.Ref].DType.Size(); room >= 0 {
				loads = append(loads, v)
			}
		}
	}
	return loads
}

// openShare starts a function of a thread's share of a tile, and finds the program and the lanes which that is.
func (e *emitter) openShare(name, parameter string) {
	dim := infoOf(e.p).tiled[0]
	size, per := e.gridCount(dim, 1)
	e.open("const auto %s = [&](const Share& share%s)", name, optional(parameter))
	position := "share.row * arguments.product.points + share.point"
	if e.mapping == byGroup {
		e.line("[[maybe_unused]] const bool live = share.lanes(arguments.product) > 0;")
		e.line("[[maybe_unused]] const idx member = threadIdx.x %% GROUP;")
		position = "live ? " + position + " : 0"
	}
	e.line("const idx position = %s;", position)
	e.line("const idx program = quotient(position, %s, %s), first = position - program * %[1]s;", size, per)
	e.line("[[maybe_unused]] const %s %s{first, Share::SPACE, first + share.lanes(arguments.product)};", e.tileType(dim), e.tile(dim))
	e.gridIndices(func(int) int { return 1 })
}

func (e *emitter) closeDeclaration() {
	e.depth--
	e.line("};")
}

// threads returns those of a block: two groups of warps that multiply, and one or two for the rest.
func (e *Epilogue) threads() int {
	if e.manyFinishers {
		return 4 * groupWarps * warp
	}
	return 3 * groupWarps * warp
}

func (e *Epilogue) apart() bool { return e.parts == 2 && e.run == 0 }

// definitions returns what product.cuh is compiled for.
func (e *Epilogue) definitions(p *ir.Program) string {
	overwritten, run := 0, e.run
	for i, t := range p.Tensors {
		if t.Stored {
			overwritten |= 1 << e.part[i] >> 1
		}
	}
	if run == 0 {
		run = 2 * productHalf / e.parts
	}
	instruction := wgmma{elementTypes[e.element], 2 * productHalf}
	if e.manyFinishers {
		instruction.columns /= 2 // the compiler lets no instruction have more registers than each thread starts with
	}
	var t text
	t.line("constexpr int ROWS = %d, HALF = %d, STEP = %d, STAGES = %d;", productRows, productHalf, productStep, productStages)
	t.line("constexpr int PARTS = %d, RUN = %d, VECTORS = %d, OVERWRITTEN = %d;", e.parts, run, e.vectors, overwritten)
	t.line("constexpr bool APART = %t, RIGHT_DOWN = %t, BIASED = %t;", e.apart(), e.rightDown, e.biased)
	t.line("enum class %[1]s : u16;\nusing Element = %[1]s;", instruction.element)
	t.line("%s\nusing Wgmma = %s;", instruction.definition(), instruction.name())
	return t.String()
}

// Box is a matrix of a half type, and the size of the boxes in which it is copied. The first of each pair is along memory.
type Box struct {
	First      device.Ptr
	Sizes, Box [2]int
	Pitch      int // in bytes
}

// Boxes returns how the kernel reads the two factors of m. Its parameter starts with their tensor maps.
func (e *Epilogue) Boxes(m *device.MatMul) [2]Box {
	box := func(v *device.View, along, lines int) Box {
		return Box{v.First(), [2]int{v.Sizes[along], v.Sizes[3-along]}, [2]int{panelWidth, lines}, v.Strides[3-along] * v.DType.Size()}
	}
	if e.rightDown {
		return [2]Box{box(&m.A, 2, productRows), box(&m.B, 2, productStep)}
	}
	return [2]Box{box(&m.A, 2, productRows), box(&m.B, 1, productHalf)}
}

// tilesOf returns how many pairs of tiles lie down the result, and how many tiles across it.
func tilesOf(m *device.MatMul) (down, across int) {
	return layout.CeilDiv(m.C.Sizes[1], 2*productRows), layout.CeilDiv(m.C.Sizes[2], 2*productHalf)
}

// turnsOf returns the most tiles that a block takes on a card with so many multiprocessors.
func turnsOf(m *device.MatMul, multiprocessors int) int {
	down, across := tilesOf(m)
	return layout.CeilDiv(down*across, multiprocessors/2)
}

// ProductBlocks returns the fewest blocks with which the kernel takes no more turns than it must.
func ProductBlocks(m *device.MatMul, multiprocessors int) int {
	down, across := tilesOf(m)
	return 2 * layout.CeilDiv(down*across, turnsOf(m, multiprocessors))
}

// AppendProduct appends to the tensor maps of the factors the rest of the kernel's parameter.
func (k *Kernel) AppendProduct(words []uint64, m *device.MatMul, l *device.Launch) []uint64 {
	const alignment = 16 // of a tensor map, in words
	pad := func() { words = append(words, make([]uint64, -len(words)&(alignment-1))...) }
	down, across := tilesOf(m)
	depth, band := m.A.Sizes[2], 1
	if m.B.Len()*2 > cachedBytes {
		band = max(cachedBytes/(2*productRows*depth*2), 4)
	}
	words = append(words, uint64(m.C.First()), uint64(m.Bias.First()))
	for _, n := range []int{m.C.Sizes[1], m.C.Sizes[2], m.C.Strides[1], pointsOf(m, l), layout.CeilDiv(depth, productStep), down, across, band} {
		words = append(words, uint64(n))
	}
	pad()
	own, _ := k.Bind(l, 1)
	k.Complete(own, l, 0)
	words = slices.Concat(words, own)
	pad()
	return words
}
