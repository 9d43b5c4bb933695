//go:build !arm64

package vec

var neon map[key]Func
