package profile

import (
	"cmp"
	"maps"
	"slices"
)

// What a recipe reads is kept only as long as its results are wanted. So a change that ends those earlier may free it earlier too.

// endRecipes returns c with the holds of recipes ended as early as that change would end them.
// A recipe is also forgotten when a buffer that it reads is taken, and written over.
func (r *replayer) endRecipes(c change, taken map[*Buffer]Tick) change {
	if len(c.until)+len(taken) == 0 {
		return c
	}
	was, is := demand{wanted: map[*Step]Tick{}}, demand{c, map[*Step]Tick{}}
	for b, at := range taken {
		is.forget(b, at)
	}
	for _, miss := range r.secondChoices {
		if i := slices.IndexFunc(miss.Candidates, func(k Candidate) bool { return c.frees(k, miss.At) }); i >= 0 {
			is.forget(miss.Candidates[i].Buffer, miss.At)
		}
	}
	until := map[*Hold]Tick{}
	maps.Copy(until, c.until)
	c.until = until
	for _, h := range r.recipes {
		if end := is.readUntil(h.Buffer); end < was.readUntil(h.Buffer) && end < h.Until {
			c.until[h] = end
		}
	}
	return c
}

// demand works out how long the results of recipes are wanted under a change.
type demand struct {
	change
	wanted map[*Step]Tick
}

func (d demand) forget(overwritten *Buffer, at Tick) {
	for _, step := range overwritten.readers {
		d.wanted[step] = min(at, cmp.Or(d.wanted[step], Never))
	}
}

// readUntil returns when the last result that is computed from b ends.
func (d demand) readUntil(b *Buffer) (last Tick) {
	for _, step := range b.readers {
		last = max(last, d.wantedUntil(step))
	}
	return last
}

func (d demand) wantedUntil(step *Step) (last Tick) {
	if last, known := d.wanted[step]; known {
		return last
	}
	d.wanted[step] = 0 // a step may read its own results
	for _, b := range step.results {
		for ; b != nil; b = b.Next {
			last = max(last, d.readUntil(b))
			for _, h := range slices.Concat(b.Holds, b.open) {
				if !h.Recipe {
					last = max(last, d.end(h))
				}
			}
		}
	}
	d.wanted[step] = last
	return last
}
