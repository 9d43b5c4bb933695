package layout

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// check tries a property on layouts from fixed seeds.
func check(t *testing.T, property func(t *testing.T, l, other Layout, seed int)) {
	t.Helper()
	layouts := rapid.OneOf(views, arbitrary)
	for seed := range 3000 {
		property(t, layouts.Example(2*seed), layouts.Example(2*seed+1), seed)
	}
}

// views draws what slicing, permuting and broadcasting make of a packed tensor.
var views = rapid.Custom(func(t *rapid.T) Layout {
	l := RowMajor(rapid.SampledFrom([][]int{{4, 5, 6}, {12, 10}, {2, 3, 4, 5}}).Draw(t, "shape")...)
	for range rapid.IntRange(0, 4).Draw(t, "steps") {
		a, b := rapid.IntRange(0, l.Rank-1).Draw(t, "a"), rapid.IntRange(0, l.Rank-1).Draw(t, "b")
		start := rapid.IntRange(0, l.Sizes[a]-1).Draw(t, "start")
		switch step := rapid.IntRange(0, 5).Draw(t, "step"); {
		case step == 0:
			l = l.Transpose(a, b)
		case step == 1 && l.Rank > 1:
			l = l.Select(a, start)
		case step == 2 && a != b:
			l = l.Diagonal(a, b, -start)
		case step == 3:
			l, _ = l.Expand(append([]int{2}, l.Shape()...))
		default:
			l = l.Slice(a, start, rapid.IntRange(start+1, l.Sizes[a]).Draw(t, "stop"), rapid.IntRange(1, 3).Draw(t, "by"))
		}
	}
	return l
})

// arbitrary draws any small layout that is not empty.
var arbitrary = rapid.Custom(func(t *rapid.T) Layout {
	l := Layout{Offset: rapid.IntRange(0, 20).Draw(t, "offset")}
	for range rapid.IntRange(0, 4).Draw(t, "rank") {
		l.push(rapid.IntRange(1, 4).Draw(t, "size"), rapid.IntRange(0, 13).Draw(t, "stride"))
	}
	return l
})

// positions lists l's positions in row-major order, by the definition.
func positions(l Layout) []int {
	list := []int{l.Offset}
	for d, size := range l.Shape() {
		var longer []int
		for _, position := range list {
			for i := range size {
				longer = append(longer, position+i*l.Strides[d])
			}
		}
		list = longer
	}
	return list
}

func distinct(l Layout) []int { return slices.Compact(slices.Sorted(slices.Values(positions(l)))) }

func TestPositionsAndTheirSummaries(t *testing.T) {
	check(t, func(t *testing.T, l, other Layout, seed int) {
		all := positions(l)
		packed := RowMajor(l.Shape()...)
		packed.Offset = l.Offset
		if !slices.Equal(slices.Collect(l.Positions), all) || l.Len() != len(all) || l.Span() != slices.Max(all)-l.Offset+1 {
			t.Fatalf("%v: wrong positions, length or span", l)
		}
		if l.Contiguous() != slices.Equal(all, positions(packed)) || l.Same(&packed) != l.Contiguous() {
			t.Fatalf("%v: Contiguous is %t and Same is %t", l, l.Contiguous(), l.Same(&packed))
		}
		m := 1 + seed%30
		low, high := l.Residues(m)
		if slices.ContainsFunc(all, func(p int) bool { return p%m < low || p%m > high }) {
			t.Fatalf("%v has residues modulo %d outside [%d, %d]", l, m, low, high)
		}
		shared := slices.ContainsFunc(positions(other), func(p int) bool { return slices.Contains(all, p) })
		if Overlap(&l, &other) != shared {
			t.Fatalf("Overlap(%v, %v) is %t", l, other, !shared)
		}
		joined, twin := l, packed
		Coalesce(&joined, &twin)
		if !slices.Equal(positions(joined), all) || !slices.Equal(positions(twin), positions(packed)) || !joined.SameShape(&twin) {
			t.Fatalf("%v coalesces to %v", l, joined)
		}
	})
}

func TestRegionAndPacked(t *testing.T) {
	check(t, func(t *testing.T, l, _ Layout, _ int) {
		region, exact := l.region()
		copied, all := positions(region), positions(l)
		if exact && !slices.Equal(copied, distinct(l)) {
			t.Fatalf("%v has the region %v", l, region)
		}
		for i, at := range positions(l.Packed()) {
			if copied[at] != all[i] {
				t.Fatalf("%v: element %d of the packed copy is from %d, want %d", l, i, copied[at], all[i])
			}
		}
		if repeats := len(distinct(l)) < len(all); repeats && !l.OverlapsItself() || exact && !repeats && l.OverlapsItself() {
			t.Fatalf("%v: OverlapsItself is %t", l, !repeats)
		}
	})
}

// A view that is refused as a destination must really repeat an element.
func TestViewsOverlapThemselvesOnlyIfTheyRepeat(t *testing.T) {
	for seed := range 5000 {
		if l := views.Example(seed); l.OverlapsItself() != (len(distinct(l)) < l.Len()) {
			t.Fatalf("%v: OverlapsItself is %t", l, l.OverlapsItself())
		}
	}
}

func TestReshapeSucceedsExactlyWhenStridesExist(t *testing.T) {
	check(t, func(t *testing.T, l, _ Layout, seed int) {
		var shape []int
		rest := l.Len()
		for ; len(shape) < 3 && seed > 0; seed /= 6 {
			size := GCD(rest, 1+seed%6)
			shape, rest = append(shape, size), rest/size
		}
		// If any strides will do, they are the steps from the first element to its neighbours.
		want, all := RowMajor(append(shape, rest)...), positions(l)
		want.Offset = l.Offset
		for d, size := range want.Shape() {
			if size > 1 {
				want.Strides[d] = all[want.Strides[d]] - all[0]
			}
		}
		got, ok := l.Reshape(want.Shape())
		if ok != slices.Equal(positions(want), all) || ok && !got.Same(&want) {
			t.Fatalf("%v reshaped to %v is %v, %t", l, want.Shape(), got, ok)
		}
	})
}

func TestViews(t *testing.T) {
	matrix := RowMajor(3, 4)
	row, _ := matrix.Select(0, 1).Expand([]int{2, 4})
	for name, c := range map[string]struct {
		l    Layout
		want []int
	}{
		"slice":          {matrix.Slice(1, 1, 4, 2), []int{1, 3, 5, 7, 9, 11}},
		"huge step":      {matrix.Slice(0, 2, 3, math.MaxInt), []int{8, 9, 10, 11}},
		"empty slice":    {matrix.Slice(0, 3, 3, 1), nil},
		"column":         {matrix.Transpose(0, 1).Select(0, 2).Unsqueeze(1), []int{2, 6, 10}},
		"upper diagonal": {matrix.Diagonal(0, 1, 2), []int{2, 7}},
		"lower diagonal": {matrix.Diagonal(0, 1, -1), []int{4, 9}},
		"far diagonal":   {matrix.Diagonal(0, 1, math.MinInt), nil},
		"broadcast":      {row, []int{4, 5, 6, 7, 4, 5, 6, 7}},
		"unexpanded":     {row.Unexpand(), []int{4, 5, 6, 7}},
	} {
		if got := slices.Collect(c.l.Positions); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
		if Overlap(&c.l, &matrix) != (c.want != nil) {
			t.Errorf("%s: wrong overlap with its base", name)
		}
	}
	if transposed := matrix.Transpose(0, 1); !transposed.Covers(12) || row.Covers(8) || transposed.Region() != matrix.Region() {
		t.Error("a transpose has the elements of its base, and a broadcast covers nothing")
	}
}

func TestShapes(t *testing.T) {
	a, b, c := RowMajor(2, 1, 0), RowMajor(3, 1), RowMajor(4, 2)
	if got, ok := Broadcast(&b, &a); !ok || got != RowMajor(2, 3, 0) {
		t.Errorf("broadcast to %v, %t", got, ok)
	}
	if _, ok := Broadcast(&b, &c); ok {
		t.Error("[3 1] broadcasts with [4 2]")
	}
	if _, ok := c.Expand([]int{2}); ok {
		t.Error("[4 2] expands to [2]")
	}
	for _, shape := range [][]int{{-1}, {1 << 32, 1 << 32}, {0, 1 << 57}, make([]int, MaxRank+1)} {
		if Check(shape) == nil {
			t.Errorf("the shape %v is accepted", shape)
		}
	}
	if err := Check([]int{1 << 28, 0, 1 << 28}); err != nil {
		t.Error(err)
	}
}

func TestASetHoldsThePositionsAddedAndNotRemoved(t *testing.T) {
	check(t, func(t *testing.T, l, other Layout, _ int) {
		if l.OverlapsItself() || other.OverlapsItself() {
			return
		}
		const length = 200
		set, removed := NewSet(length), positions(other)
		set.Add(&l)
		set.Add(&l)
		want := slices.DeleteFunc(positions(l), func(p int) bool { return slices.Contains(removed, p) })
		if set.Meets(&other) != (len(want) < l.Len()) {
			t.Fatalf("Meets is wrong for %v and %v", l, other)
		}
		set.Remove(&other)
		for p := range length {
			if set.Meets(&Layout{Offset: p}) != slices.Contains(want, p) || set.Len() != len(want) {
				t.Fatalf("%v less %v has %d positions, and is wrong at %d", l, other, set.Len(), p)
			}
		}
	})
}

func TestTheHalvesOfLongRowsDoNotOverlapHoweverTheyAreViewed(t *testing.T) {
	heads, rows := RowMajor(16, 1024, 12, 64), RowMajor(16*1024*12, 64)
	if low, high := heads.Slice(3, 0, 32, 1), rows.Slice(1, 32, 64, 1); Overlap(&low, &high) || !Overlap(&heads, &high) {
		t.Error("the halves overlap each other, or do not overlap the whole")
	}
}
