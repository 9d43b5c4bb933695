package config

// The layer_types that Slate has.
const (
	fullLayer    = "full_attention"
	slidingLayer = "sliding_attention"
)

// Window reads sliding_window, which is 0 if there is none.
func (r *Reader) Window() int {
	if !r.Has("sliding_window") {
		return 0
	}
	return r.Size("sliding_window", 0, MaxContext)
}

// Windows returns the window of each layer: size if it slides, and otherwise 0. Unless layer_types says which do, slides does.
func (r *Reader) Windows(layers, size int, slides func(layer int) bool) []int {
	types := PerLayer(r, "layer_types", layers, func(layer int) string {
		if size > 0 && slides(layer) {
			return slidingLayer
		}
		return fullLayer
	})
	windows := make([]int, layers)
	for i, kind := range types {
		switch {
		case kind == fullLayer:
		case kind != slidingLayer:
			r.Reject("layer_types", "Slate supports "+fullLayer+" and "+slidingLayer)
		case size == 0:
			r.Reject("layer_types", "this model has no sliding window")
		default:
			windows[i] = size
		}
	}
	return windows
}

// NoWindows refuses windows in a family whose training in transformers ignores them, while its KV cache obeys them.
func (r *Reader) NoWindows(layers int) {
	if r.Has("sliding_window") {
		r.Reject("sliding_window", "this model_type has no sliding window")
	}
	r.Windows(layers, 0, nil)
}
