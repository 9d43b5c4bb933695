// Package dist runs one program as several processes, on one machine or many.
//
// Start the program with Open MPI's mpirun or Slurm's srun. Each process is a rank, and [Run] joins
// them in a [Group]. Tensors on the CPU travel through Open MPI, and those on a GPU through NCCL.
// Both are loaded at run time. Started by itself, the same program is a group of one, and needs neither.
//
// To train any model, give each rank its own part of every batch, and use [DataParallel]:
//
//	err := dist.Run(func(g *dist.Group) error {
//		return tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
//			model := newModel(s)
//			parallel, err := dist.NewDataParallel(s, g, nn.Params(model), dist.Mean)
//			...
//			err = parallel.Backward(loss) // in place of loss.Backward()
//
// # Collectives
//
// Every rank must call the same collectives in the same order. Ranks that do not are found at
// once, and the job ends with a message that names both calls.
//
// A collective is a write like any other: it counts as a version, and values saved for a backward
// are preserved. It has no derivative, so it accepts no tensor that tracks a gradient. It returns
// while the data is still moving, and there is nothing to wait on: whatever next reads, writes or
// frees the destination, or overwrites or frees the source, waits by itself.
//
// # Failure
//
// A job cannot go on without one of its ranks. If a rank dies, fails, or keeps the others waiting
// for longer than the [Timeout], every process ends, with a message and a non-zero exit status.
package dist
