//go:build !linux

package isa

func allowAMX() bool { return false }
