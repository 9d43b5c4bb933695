package ir

// Op is what an instruction does.
type Op uint8

// The instructions. Int arithmetic wraps. Nothing traps.
const (
	OpConst  Op = iota // Number
	OpScalar           // the run-time scalar Ref
	OpSize             // the size of dimension Ref
	OpGrid             // this program's index along dimension Ref

	// A loop with Args visits only the indices of its dimension from Args[0] up to Args[1], which are uniform.
	// If it has two more, each OpWithin in it is true of all the indices from Args[2] up to Args[3].
	OpTiles // runs Body over dimension Ref in tiles; inside, its value is each lane's index
	OpLoop  // runs Body for each index of dimension Ref in turn; inside, its value is that index

	// An access to tensor Ref. An index for which Program.InRange is false is checked: if it is out of
	// range and the mask is true, the access is skipped and a fault is noted. A skipped load gives 0.
	OpLoad
	OpStore     // rounds or wraps Args[0] to the tensor's type; any non-zero byte loads as true
	OpAtomicAdd // adds Args[0]; the tensor is float32, float64, int32 or int64
	OpAtomicMax // the same for OpMaximum, once Args[0] has wrapped to the tensor's type

	OpVar // declares a variable that starts at Args[0]; it has that shape, or if that is empty the lanes of any Tiles around it
	OpGet // the value that the variable Args[0] has now
	OpSet // gives the variable Args[0] the value Args[1]

	// A fold of Args[0] over the whole dimension of the Tiles loop that is its Parent. The result is
	// uniform, and is used only after that loop. Max and Min propagate NaN; ArgMax and ArgMin give the
	// first index of the extreme, NaN being most extreme. Over no lanes they give 0, the type's lowest
	// value (-Inf), its highest, and 0. Args[0] may be uniform, and then counts once for each lane.
	OpSum
	OpMax
	OpMin
	OpArgMax
	OpArgMin

	// The same over the lanes of the current tile only: uniform, and usable at once.
	OpTileSum
	OpTileMax
	OpTileMin

	OpCumSum // per lane: the sum of Args[0] over this and all earlier indices of the Parent Tiles loop

	// OpCast converts Args[0] to DType and then to that one's Type: a half type rounds, a short integer
	// wraps, Bool is "not zero". A float goes to an integer by truncating, saturating, NaN to 0; in a specialised
	// program it goes only to int64, and is limited to a shorter type's range by instructions of their own.
	// In a generic program, no DType means the type of tensor Ref, or the kernel's float type if Ref is -1.
	OpCast
	OpCopy   // Args[0] as it is: a loop's index as a plain number, no longer known to be in range
	OpRandom // Uniform(Args[0], Args[1]), or Uniform32 in F32
	OpWhere  // Args[1] if the Bool Args[0] is true, else Args[2]

	OpNeg // Int or float
	OpAbs
	OpExp // float only, down to OpFloor
	OpExpm1
	OpLog
	OpLog1p
	OpSqrt
	OpRsqrt
	OpSin
	OpCos
	OpTanh
	OpSigmoid
	OpErf
	OpFloor
	OpNot // Bool

	OpAdd // Int or float, down to OpMinimum
	OpSub
	OpMul
	OpDiv     // an Int quotient is truncated, and is 0 if the divisor is
	OpMod     // has the dividend's sign; an Int remainder is 0 if the divisor is
	OpMaximum // propagates NaN
	OpMinimum
	OpPow   // float only, with the special cases of C's pow
	OpAtan2 // float only: the angle of the point (Args[1], Args[0]), as by C's atan2

	OpEq // any type, giving Bool
	OpNe
	OpLt // Int or float, giving Bool
	OpLe

	OpShiftLeft  // Int; a count that is negative or above 63 shifts every bit out
	OpShiftRight // keeps the sign

	OpAnd // Bool, or Int bit by bit
	OpOr
	OpXor

	OpGridTiles // each lane's index in this program's tile of dimension Ref
	OpWhole     // each lane's index in dimension Ref, all of which is one tile
	OpShift     // the range Args[0] plus the uniform Args[1]; as an index it is not checked, but skipped if out of range
	OpBroadcast // Args[0], with more lanes
	OpWithin    // whether the index of the Parent Tiles loop is from Args[0] up to Args[1]

	// A reduction of Args[0] over the current tile of the range Along, otherwise as the folds are.
	OpSumAlong
	OpMaxAlong
	OpMinAlong
	// OpDot is the sum of Args[0]·Args[1] over the current tile of Along, in any order, plus Args[2] if there is one.
	// The factors are floats with one other range each. A factor whose shape covers the mask's is 0 where that is false.
	OpDot
)

var opNames = [...]string{
	"const", "scalar", "size", "grid", "tiles", "loop", "load", "store", "atomic_add", "atomic_max", "var", "get", "set",
	"sum", "max", "min", "argmax", "argmin", "tile_sum", "tile_max", "tile_min", "cumsum",
	"cast", "copy", "random", "where",
	"neg", "abs", "exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "erf", "floor", "not",
	"add", "sub", "mul", "div", "mod", "maximum", "minimum", "pow", "atan2", "eq", "ne", "lt", "le",
	"shift_left", "shift_right", "and", "or", "xor",
	"grid_tiles", "whole", "shift", "broadcast", "within", "sum_along", "max_along", "min_along", "dot",
}

func (o Op) String() string { return opNames[o] }

// IsAccess reports whether o touches a tensor.
func (o Op) IsAccess() bool { return o >= OpLoad && o <= OpAtomicMax }

// IsWrite reports whether o writes to a tensor.
func (o Op) IsWrite() bool { return o >= OpStore && o <= OpAtomicMax }

// IsLoop reports whether o has a Body.
func (o Op) IsLoop() bool { return o == OpTiles || o == OpLoop }

// HasLanes reports whether o is a range with lanes.
func (o Op) HasLanes() bool { return o == OpTiles || o == OpGridTiles || o == OpWhole }

// Reduces reports whether o removes the range Along from a shape.
func (o Op) Reduces() bool { return o >= OpSum && o <= OpTileMin || o >= OpSumAlong }

// IsFold reports whether o reduces a whole dimension.
func (o Op) IsFold() bool { return o >= OpSum && o <= OpArgMin }

// CrossesLanes reports whether o combines the lanes of the Tiles loop that is its Parent.
func (o Op) CrossesLanes() bool { return o >= OpSum && o <= OpCumSum }

// IsComparison reports whether o compares two values.
func (o Op) IsComparison() bool { return o >= OpEq && o <= OpLe }

// NeedsFloat reports whether o is defined on floats alone.
func (o Op) NeedsFloat() bool {
	return o >= OpExp && o <= OpFloor || o == OpPow || o == OpAtan2 || o == OpDot
}
