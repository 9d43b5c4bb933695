// Package collect groups, sums and ranks the items of a slice, and keeps the results of a function: all, or the latest.
package collect

import (
	"cmp"
	"slices"
)

// GroupBy returns the items with equal keys together, in order of first appearance.
func GroupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := places[k]; !seen {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], item)
	}
	return groups
}

// Distinct returns the different values that the items give, in order of first appearance.
func Distinct[T any, K comparable](items []T, value func(T) K) (values []K) {
	for _, group := range GroupBy(items, value) {
		values = append(values, value(group[0]))
	}
	return values
}

// Sum adds up an amount of each item.
func Sum[T any, N ~int | ~int64](items []T, amount func(T) N) (sum N) {
	for _, item := range items {
		sum += amount(item)
	}
	return sum
}

// LargestFirst sorts items by size, keeping the order of equals, and returns them.
func LargestFirst[T any, N cmp.Ordered](items []T, size func(T) N) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(b), size(a)) })
	return items
}
