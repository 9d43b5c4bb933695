//go:build !amd64 && !arm64

package isa

func detect() []Set { return []Set{{Level: Portable}} }

func measureCaches(modest Caches) Caches { return modest }
