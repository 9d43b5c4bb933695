// Package explain shows where a program's memory and time go, and what would save memory.
//
// Put [Record] where a step has [tensor.Scope.Do], and write the [Report] that it returns:
//
//	report, err := explain.Record(s, func() error {
//		return model.Loss(batch).Backward()
//	})
//	if err != nil {
//		return err
//	}
//	return report.WriteFile("step.html")
//
// The page needs no network. It leads with the three changes that would lower the peak most, and
// goes on to memory over time, what is alive at the peak and which line made it, every buffer that
// was reused or copied and why, what was fused, recomputed and moved, what ended each stretch of
// deferred work, and time by op. All of it goes by the line that asked for the work, whenever that
// ran. The same facts are the fields of the Report, and can be written
// as text, JSON, a Perfetto trace and a Graphviz graph.
//
// Record a steady step: the first one compiles kernels and makes the optimizer's state.
//
// # The peak
//
// [Report.PeakBytes] is the highest that the scope's [tensor.Stats].InUseBytes was during the
// recording, workspaces and all that was allocated earlier included. So it equals Stats().PeakBytes
// to the byte, unless the scope had a higher peak before. Recording changes no counter.
//
// # Cost
//
// While nothing is recorded, an op pays a few comparisons with nil. A recording keeps the first
// 524,288 events, of which an op makes about ten, in about 40 MiB. Past that it follows
// only the peak, and says so in [Report.Truncated].
package explain
