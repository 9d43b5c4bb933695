// Package fusion makes one kernel of several launches, and chooses which of their results to keep.
//
// A [Graph] is a root launch and the launches, not yet run, whose results it reads. [Graph.Plan] follows each
// load of the root back through those to values that are in memory, through any views, broadcasts
// and joins, and inlines the instructions that it meets. Every rounding stays where it was.
// A minimum cut then picks the intermediate values to store for those who need them later.
//
// The package knows no memory and no numbers: a plan depends on programs, layouts and what is needed.
// Plans are cached by those, and kernels by their structure alone, so a new size compiles nothing.
package fusion
