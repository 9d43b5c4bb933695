//go:build !amd64 || !(linux || darwin)

package jit

// Here no Routine is ever made.

func install([]byte) []byte { return nil }
func uninstall([]byte)      {}
func call(*byte, *Frame)    {}
