// Package misuse serves functions that return both a new tensor and an error.
package misuse

import "github.com/slate/slate/tensor"

// Catch turns the panic of a refused op into *err, when it is deferred. Scope.Do would release the result.
func Catch(err *error) {
	switch failure := recover().(type) {
	case nil:
	case *tensor.Error:
		*err = failure
	case *tensor.MemoryError:
		*err = failure
	default:
		panic(failure)
	}
}
