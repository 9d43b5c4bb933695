//go:build !amd64

package vec

var avx2, avx512 map[key]Func
