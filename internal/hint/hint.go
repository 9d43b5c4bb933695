// Package hint tells the processor what is coming. No hint changes a result, and on some processors they do nothing.
package hint

import "unsafe"

// WillWrite starts to take the memory of s from the caches of other cores, so that a write to it need not wait.
func WillWrite[T any](s []T) {
	var one T
	willWrite(unsafe.Pointer(unsafe.SliceData(s)), uintptr(len(s))*unsafe.Sizeof(one))
}
