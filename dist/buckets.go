package dist

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/tensor"
)

// A bucket is an eighth of the gradients, so that most of them travel during the backward, within
// limits: a small transfer is all latency, and a large one starts late.
const (
	wantedBuckets    = 8
	leastBucketBytes = 256 << 10
	mostBucketBytes  = 32 << 20
	mostBucketParams = 256 // the gate compares each two destinations of a write
)

// plan divides the Params that are being trained into buckets, in the order of sending.
type plan struct {
	trained  []int // their places among all the Params
	buckets  []bucket
	bucketOf map[*tensor.Param]int
}

type bucket struct {
	bridge.Bucket[tensor.Scope]
	params []*tensor.Param
	dtype  dtype.DType
	tag    uint32 // differs, but for chance, between buckets that hold different Params
}

func trainedOf(params []*tensor.Param) (places []int) {
	for i, p := range params {
		if p.RequiresGrad() && p.Numel() > 0 {
			places = append(places, i)
		}
	}
	return places
}

func gradType(p *tensor.Param) dtype.DType { return dtype.Promote(p.DType(), dtype.Float32) }

func gradBytes(p *tensor.Param) int { return p.Numel() * gradType(p).Size() }

// newPlan fills buckets from the last Param to the first, as a backward does. A Param that would
// fill one by itself is alone in it, and so keeps whichever buffer its gradient is computed in.
func newPlan(params []*tensor.Param) plan {
	pl := plan{trained: trainedOf(params), bucketOf: map[*tensor.Param]int{}}
	total := 0
	for _, i := range pl.trained {
		total += gradBytes(params[i])
	}
	limit := min(max(total/wantedBuckets, leastBucketBytes), mostBucketBytes)
	var open []int
	filled := 0
	for _, i := range slices.Backward(pl.trained) {
		p := params[i]
		if open != nil && (filled+gradBytes(p) > limit || len(open) == mostBucketParams || gradType(p) != gradType(params[open[0]])) {
			pl.add(params, open)
			open, filled = nil, 0
		}
		open, filled = append(open, i), filled+gradBytes(p)
	}
	if open != nil {
		pl.add(params, open)
	}
	return pl
}

func (pl *plan) add(params []*tensor.Param, places []int) {
	b := bucket{dtype: gradType(params[places[0]]), tag: crc32.ChecksumIEEE(fmt.Append(nil, places))}
	for _, i := range places {
		b.params = append(b.params, params[i])
		pl.bucketOf[params[i]] = len(pl.buckets)
	}
	b.Bucket = core.NewBucket(b.params)
	pl.buckets = append(pl.buckets, b)
}
