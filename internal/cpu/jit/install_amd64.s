//go:build linux

#include "textflag.h"

// func call(entry *byte, f *Frame)
TEXT ·call(SB), NOSPLIT, $0-16
	MOVQ entry+0(FP), AX
	MOVQ f+8(FP), DI
	CALL AX
	RET
