#include "textflag.h"

// Each frame begins with the caller's frame pointer and the return address. The walk stops
// where the chain leaves the goroutine's stack, whose upper bound is the second word of g.

// func callers(pcs *uintptr, limit int) int
TEXT ·callers(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ pcs+0(FP), DI
	MOVQ limit+8(FP), CX
	MOVQ TLS, R8
	MOVQ 0(R8)(TLS*1), R8
	MOVQ 8(R8), R8
	MOVQ BP, SI
	XORQ AX, AX

next:
	CMPQ AX, CX
	JGE  done
	CMPQ SI, SP
	JLS  done
	CMPQ SI, R8
	JCC  done
	MOVQ 8(SI), DX
	MOVQ DX, (DI)(AX*8)
	MOVQ (SI), SI
	INCQ AX
	JMP  next

done:
	MOVQ AX, ret+16(FP)
	RET
