//go:build !amd64 || !linux

package jit

// Here no Routine is ever made. On macOS a signed program that ran one could be killed, with no refusal first.

func install([]byte) []byte { return nil }
func uninstall([]byte)      {}
func call(*byte, *Frame)    {}
