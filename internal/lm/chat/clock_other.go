//go:build !unix

package chat

import "time"

var started = time.Now()

// processTime takes the process to have run all the while.
func processTime() time.Duration { return time.Since(started) }
