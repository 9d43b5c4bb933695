package mpi

import "golang.org/x/sys/unix"

// allowedCores returns a 1 for each core that the thread may run on, in a list of fixed length.
func allowedCores() []byte {
	const most = 1024 // CPU_SETSIZE
	var set unix.CPUSet
	unknown := unix.SchedGetaffinity(0, &set) != nil
	cores := make([]byte, most)
	for core := range cores {
		if unknown || set.IsSet(core) {
			cores[core] = 1
		}
	}
	return cores
}
