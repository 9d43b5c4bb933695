//go:build !amd64

package isa

func detect() Level { return Portable }

func measureCaches(modest Caches) Caches { return modest }
