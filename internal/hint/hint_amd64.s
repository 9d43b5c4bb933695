#include "textflag.h"

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func willWrite(start unsafe.Pointer, bytes uintptr)
TEXT ·willWrite(SB), NOSPLIT, $0-16
	MOVQ start+0(FP), AX
	MOVQ bytes+8(FP), CX
	ADDQ AX, CX
	ANDQ $-64, AX

next:
	CMPQ AX, CX
	JCC  done
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, AX
	JMP  next

done:
	RET
