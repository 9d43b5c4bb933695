package cudnn

import (
	"slices"
	"unsafe"
)

// The enumerations of cudnn_graph.h.
type (
	kind          uintptr // cudnnBackendDescriptorType_t
	attributeName uintptr // cudnnBackendAttributeName_t
	dataType      int32
	pointwiseMode int32
	reduceMode    int32
	heuristicMode int32
	handle        uintptr
	address       uintptr
	descriptor    uintptr
)

const (
	kindPointwise          kind = 0
	kindEngineConfig       kind = 3
	kindHeuristic          kind = 4
	kindPlan               kind = 5
	kindPointwiseOperation kind = 13
	kindGraph              kind = 15
	kindVariantPack        kind = 16
	kindTensor             kind = 17
	kindMatMul             kind = 18
	kindMatMulOperation    kind = 19
	kindReduce             kind = 21
	kindReduceOperation    kind = 22
	kindReshapeOperation   kind = 31
)

const (
	pointwiseModeOf    attributeName = 0
	pointwisePrecision attributeName = 1
	pointwiseAxis      attributeName = 9
	heuristicModeOf    attributeName = 200
	heuristicGraph     attributeName = 201
	heuristicResults   attributeName = 202
	planHandle         attributeName = 400
	planEngineConfig   attributeName = 401
	planWorkspace      attributeName = 402
	planJSON           attributeName = 405
	pointwiseOf        attributeName = 750
	pointwiseX         attributeName = 751
	pointwiseB         attributeName = 752
	pointwiseY         attributeName = 753
	pointwiseT         attributeName = 758
	graphHandle        attributeName = 800
	graphOperations    attributeName = 801
	tensorAlignment    attributeName = 900
	tensorType         attributeName = 901
	tensorSizes        attributeName = 902
	tensorStrides      attributeName = 903
	tensorID           attributeName = 906
	tensorVirtual      attributeName = 907
	tensorByValue      attributeName = 908
	packIDs            attributeName = 1000
	packAddresses      attributeName = 1001
	packWorkspace      attributeName = 1003
	matmulPrecision    attributeName = 1500
	matmulA            attributeName = 1520
	matmulB            attributeName = 1521
	matmulC            attributeName = 1522
	matmulOf           attributeName = 1523
	matmulRows         attributeName = 1525
	matmulColumns      attributeName = 1526
	matmulDepth        attributeName = 1527
	reduceModeOf       attributeName = 1600
	reducePrecision    attributeName = 1601
	reduceX            attributeName = 1610
	reduceY            attributeName = 1611
	reduceOf           attributeName = 1612
	reshapeX           attributeName = 2200
	reshapeY           attributeName = 2201
)

const (
	typeFloat32  dataType = 0
	typeFloat16  dataType = 2
	typeInt32    dataType = 4
	typeBFloat16 dataType = 9
	typeBool     dataType = 11

	opAdd      pointwiseMode = 0
	opMul      pointwiseMode = 1
	opDiv      pointwiseMode = 6
	opSub      pointwiseMode = 9
	opExp      pointwiseMode = 13
	opLog      pointwiseMode = 15
	opIdentity pointwiseMode = 21
	opAtLeast  pointwiseMode = 303
	opBelow    pointwiseMode = 304
	opAnd      pointwiseMode = 400
	opIndex    pointwiseMode = 501
	opSelect   pointwiseMode = 601

	reduceSum reduceMode = 0
	reduceMax reduceMode = 3

	heuristicA heuristicMode = 3
)

// element is a Go type that stands for a cudnnBackendAttributeType_t.
type element interface{ attributeType() uintptr }

type (
	boolean bool
	integer int64
	char    byte
)

func (handle) attributeType() uintptr        { return 0 }
func (dataType) attributeType() uintptr      { return 1 }
func (boolean) attributeType() uintptr       { return 2 }
func (integer) attributeType() uintptr       { return 3 }
func (address) attributeType() uintptr       { return 6 }
func (heuristicMode) attributeType() uintptr { return 8 }
func (pointwiseMode) attributeType() uintptr { return 14 }
func (descriptor) attributeType() uintptr    { return 15 }
func (reduceMode) attributeType() uintptr    { return 18 }
func (char) attributeType() uintptr          { return 24 }

// attribute is a value for a descriptor.
type attribute struct {
	name        attributeName
	elementType uintptr
	count       int
	values      unsafe.Pointer
}

func with[T element](name attributeName, values ...T) attribute {
	var zero T
	return attribute{name, zero.attributeType(), len(values), unsafe.Pointer(unsafe.SliceData(values))}
}

// read fills values from an attribute of d, and returns how many elements the attribute has.
func read[T element](d descriptor, name attributeName, values []T) (int, error) {
	var zero T
	var count int
	err := call(&getAttribute, uintptr(d), uintptr(name), zero.attributeType(),
		uintptr(len(values)), uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(unsafe.SliceData(values))))
	return count, err
}

// builder makes descriptors and owns them. After its first error it does nothing.
type builder struct {
	owned []descriptor
	err   error
}

// blank returns a descriptor for the library to fill.
func (b *builder) blank(k kind) descriptor {
	var d descriptor
	if b.err == nil {
		if b.err = call(&createDescriptor, uintptr(k), uintptr(unsafe.Pointer(&d))); b.err == nil {
			b.owned = append(b.owned, d)
		}
	}
	return d
}

// build returns a finished descriptor.
func (b *builder) build(k kind, attributes ...attribute) descriptor {
	d := b.blank(k)
	for _, a := range attributes {
		if b.err == nil {
			b.err = call(&setAttribute, uintptr(d), uintptr(a.name), a.elementType, uintptr(a.count), uintptr(a.values))
		}
	}
	if b.err == nil {
		b.err = call(&finalize, uintptr(d))
	}
	return d
}

// free destroys the descriptors, each before those that it refers to, and clears the error.
func (b *builder) free() {
	for _, d := range slices.Backward(b.owned) {
		destroyDescriptor.Call(uintptr(d))
	}
	*b = builder{}
}
