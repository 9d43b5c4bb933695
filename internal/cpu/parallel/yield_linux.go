package parallel

import "golang.org/x/sys/unix"

// yieldThread matters when the machine is overloaded: the thread that is waited for may be queued behind this one.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
