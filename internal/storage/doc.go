// Package storage owns all of a tensor library's memory, and every write to it.
//
// A [Storage] is a buffer with a version counter. Nothing outside this package ever holds its
// address: all work on a device goes through the gate (gate.go), which sees what is read and what
// is written. Four things follow from having that one place.
//
//   - A [Claim] on a region keeps its values for a later reader, whatever is written meanwhile.
//   - Package plan can defer the work, fuse it, and let memory go that it can fill again (execute.go, budget.go).
//   - A [Cell] shares a buffer between goroutines, none of which sees half of a write.
//   - A write can stay in flight ([Session.StartAsync]), and whoever needs its memory waits for it.
//
// A [Session] and its storages are for one goroutine at a time, and take no locks.
package storage
