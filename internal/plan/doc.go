// Package plan decides when a device's work is done, and in which memory.
//
// The gate hands a [Planner] work whose operands are [Variable]s, one for each storage. A write gives
// its variable a new [Value], and leaves the old one to whoever still reads it. So a value never
// changes, and the work that makes it, its recipe, may run late, inside another kernel, or more than once.
//
//   - value.go: who needs a value. Memory goes when nobody does.
//   - submit.go: work runs at once, or joins the queue.
//   - chain.go, chainplan.go: a product of one row becomes one launch with the norm before it and the pointwise ops after it.
//   - schedule.go: a stretch of the queue runs. Dear work runs in order, and cheap work when its result is needed.
//   - follow.go: a stretch that ends with a large product goes on to the cheap work that can be its epilogue.
//   - compute.go, launch.go: one launch, with the cheap work that package fusion inlines, over the buffers that it frees.
//   - fit.go: a launch that does not fit is tried with fewer ops, and then with none inlined.
//   - companion.go: a backward's kernel also computes again what a weight's gradient is waiting for.
//   - overwrite.go: a write to a buffer whose old value is still needed.
//   - evict.go: values give up their memory, on a guess that they are dead or under a budget.
//   - thrash.go, demand.go: when a budget is too small, and what would do.
//   - dispensable.go: large results of quick routines give up their memory until the backward.
//   - region.go: values that the program asks to have recomputed.
//
// No choice made here changes a value, a version or a claim. The package holds no address: its [Host] does.
package plan
